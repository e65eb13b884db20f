apiVersion: apps/v1
kind: Deployment
metadata:
  name: detector
spec:
  replicas: 1
  progressDeadlineSeconds: 1800
  # An old pod frees its processor or GPU first, so a rollout finishes on nodes that have none to spare.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: detector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: detector}
    spec:
      automountServiceAccountToken: false
      # A Service named "detector" would otherwise set variables that look like settings.
      enableServiceLinks: false
      # The preStop pause, the request timeout, and time to exit.
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: detector
          image: rcnn-serve:serve-cpu
          # A rebuilt image keeps its tag.
          imagePullPolicy: Always
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - configMapRef: {name: detector-settings}
            # Holds DETECTOR_API_KEY, or else DETECTOR_ALLOW_NO_KEY=true, and perhaps DETECTOR_ADMIN_TOKEN.
            - secretRef: {name: detector-secrets}
          # Not /readyz: a pod that waits for its first model is healthy, and a restart would not help it.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Keeps accepting requests until the Service has stopped sending them.
            preStop:
              exec: {command: [sleep, "10"]}
          # The request is for a swap, and the limit for the largest images too: see docs/deployment.md.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /model-store}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: model-store}
        # Room for a version that is copied in. A limit reserves nothing.
        - name: tmp
          emptyDir: {sizeLimit: 4Gi}
