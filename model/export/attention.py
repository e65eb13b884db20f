"""ONNX Runtime's fused attention, which never holds the whole matrix of affinities.

A graph that uses it also carries this definition in standard operators, which `rcnn-serve export` writes in its place.
"""

import onnx.parser

DOMAIN = "com.microsoft"
DEFINITION = onnx.parser.parse_function(f"""
<domain: "{DOMAIN}", opset_import: ["" : 18]>
MultiHeadAttention <num_heads, scale> (queries, keys, values) => (mixed) {{
    heads = Constant<value_int: int = @num_heads>()
    rest = Constant<value = int64[1] {{-1}}>()
    same = Constant<value = int64[2] {{0, 0}}>()
    wide = Cast<to = 7>(heads)
    count = Reshape(wide, rest)
    by_head = Concat<axis = 0>(same, count, rest)
    joined = Concat<axis = 0>(same, rest)
    q = Reshape(queries, by_head)
    k = Reshape(keys, by_head)
    v = Reshape(values, by_head)
    q_first = Transpose<perm = [0, 2, 1, 3]>(q)
    k_first = Transpose<perm = [0, 2, 3, 1]>(k)
    v_first = Transpose<perm = [0, 2, 1, 3]>(v)
    affinity = MatMul(q_first, k_first)
    shares = Softmax(affinity)
    sums = MatMul(shares, v_first)
    by_token = Transpose<perm = [0, 2, 1, 3]>(sums)
    mixed = Reshape(by_token, joined)
}}
""")
