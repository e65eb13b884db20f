# Production: several replicas, each with a GPU, on one ReadWriteMany store.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [../../base]
images:
  - {name: rcnn-serve, newName: rcnn-serve, newTag: serve-gpu}
configMapGenerator:
  - name: detector-settings
    behavior: merge
    literals:
      - DETECTOR_DEVICE=gpu
      # So that a wrong mount cannot pass for a working model.
      - DETECTOR_DEFAULT_MODEL=false
patches:
  - path: deployment.yaml
  - target: {kind: PersistentVolumeClaim}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
