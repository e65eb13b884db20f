# Any pod in the cluster may call the service. The service itself needs no network, so it gets none.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: detector
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: detector}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {}}]
      ports: [{port: http}]
