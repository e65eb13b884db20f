apiVersion: v1
kind: Service
metadata:
  name: train-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: train}
  ports:
    - {name: collective, port: 2222}
---
# TensorFlow's workers run whatever they are sent, so only their peers may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: train-workers
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: train}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: train}
