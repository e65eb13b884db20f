apiVersion: apps/v1
kind: Deployment
metadata:
  name: detector
spec:
  replicas: 3
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: detector}
      containers:
        - name: detector
          # The host memory of the CUDA libraries is an estimate.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {cpu: "4", memory: 10Gi, nvidia.com/gpu: 1}
