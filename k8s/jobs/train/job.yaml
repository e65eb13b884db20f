apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 3
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # An evicted pod's successor resumes from the run folder, and costs no retry.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # A mistake (1), wrong flags (2), or a model that may not replace the live one (3): another try would end alike.
      # Any other end is tried again: a lost worker or a passing fault (75), a crash (70), or a signal.
      - action: FailJob
        onExitCodes: {containerName: train, operator: In, values: [1, 2, 3]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: train}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: rcnn-serve:train
          # A rebuilt image keeps its tag.
          imagePullPolicy: Always
          args: [--data, /training/data, --run-dir, /training/runs/train, --cache-dir, /training/features]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "4", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /model-store}
            - {name: training, mountPath: /training}
            - {name: tmp, mountPath: /tmp}
            - {name: tmp, mountPath: /cache, subPath: cache}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: model-store}
        - name: training
          persistentVolumeClaim: {claimName: training}
        - name: tmp
          emptyDir: {sizeLimit: 2Gi}
