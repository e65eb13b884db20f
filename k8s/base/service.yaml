apiVersion: v1
kind: Service
metadata:
  name: detector
spec:
  selector: {app.kubernetes.io/name: detector}
  ports:
    - {name: http, port: 8000, targetPort: http}
