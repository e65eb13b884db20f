apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      serviceAccountName: train
      containers:
        - name: train
          envFrom:
            - configMapRef: {name: store-location}
            - secretRef: {name: store-publisher-credentials, optional: true}
          volumeMounts:
            - {$patch: delete, mountPath: /model-store}
      volumes:
        - {$patch: delete, name: store}
