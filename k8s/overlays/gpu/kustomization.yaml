# Production: several replicas, each with a GPU, on one ReadWriteMany store.
#
# User 10001 must be able to write to that share. Kubernetes does not apply fsGroup to one by default, so do one of these:
#   - name a storage class below whose shares belong to that user: on Azure Files, mountOptions [uid=10001, gid=10001];
#     on EFS, the parameters uid and gid
#   - on the NFS server, run `chown 10001:10001` on the exported folder
#   - use a CSI driver whose fsGroupPolicy is File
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
      # Compiled programs outlive a pod, and serve every replica.
      - XDG_CACHE_HOME=/model-store/.cache
patches:
  - path: deployment.yaml
  - target: {kind: PersistentVolumeClaim}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
      # - {op: add, path: /spec/storageClassName, value: YOUR-CLASS}
