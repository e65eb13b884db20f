# Holds the dataset in data/, the runs, and the cached features.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: training
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
