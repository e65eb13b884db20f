# The base allows no egress. Narrow these rules to your own addresses where you can.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: detector
spec:
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # S3 and Cloud Storage, and MinIO's usual port. Add your cloud's credential agent, if it has one on the node.
    - ports: [{port: 443}, {port: 9000}]
