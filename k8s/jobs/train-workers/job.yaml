apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # When one worker is lost the others exit too, and each counts.
  backoffLimit: 12
  template:
    spec:
      subdomain: train-workers
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: train
          ports:
            - {name: collective, containerPort: 2222}
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            # One address for each of the Job's completions.
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["train-0.train-workers:2222", "train-1.train-workers:2222"]},
                "task": {"type": "worker", "index": $(INDEX)}}
          resources:
            requests: {cpu: "2", memory: 10Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
