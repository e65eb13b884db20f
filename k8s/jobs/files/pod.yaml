apiVersion: v1
kind: Pod
metadata:
  name: files
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  # The Job's user, so that each can read what the other wrote.
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: files
      # Any image that has sleep and tar.
      image: busybox:1.37
      command: [sleep, "2147483647"]
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: training, mountPath: /training}
  volumes:
    - name: training
      persistentVolumeClaim: {claimName: training}
