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
          # A name of its own, which the image that ../train is given cannot replace.
          image: rcnn-serve-gpu
          args: [--data, /training/data, --run-dir, /training/runs/train, --cache-dir, /training/features, --device, gpu]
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
