from tensorflow.python.framework import kernels

# Grappler removes or inlines these, or the runtime handles them on any device.
_STRUCTURAL = {"PartitionedCall", "StatefulPartitionedCall", "Placeholder", "NoOp"}


def host_only_ops(function):
    """The ops in a concrete function, with their types, for which TensorFlow registers no GPU kernel."""
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
    registry = {op: kernels.get_registered_kernels_for_op(op).kernel for op in {node.op for node in nodes}}

    def fits(kernel, node):
        return kernel.device_type in ("GPU", "DEFAULT") and all(
            node.attr[limit.name].type in limit.allowed_values.list.type
            for limit in kernel.constraint
            if limit.name in node.attr and node.attr[limit.name].HasField("type")
        )

    return {
        (node.op, *(value.type for _, value in sorted(node.attr.items()) if value.HasField("type")))
        for node in nodes
        if node.op not in _STRUCTURAL and not any(fits(kernel, node) for kernel in registry[node.op])
    }
