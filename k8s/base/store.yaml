apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: model-store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
