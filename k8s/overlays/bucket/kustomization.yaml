# Replicas on any nodes, with the store in a bucket and no shared volume. Name the bucket in location/store.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [../../base, location, service-account.yaml]
images:
  - {name: rcnn-serve, newName: rcnn-serve, newTag: serve-cpu}
configMapGenerator:
  - name: detector-settings
    behavior: merge
    # A replica that cannot reach the bucket must wait for it, and not answer with another model.
    literals: [DETECTOR_DEVICE=cpu, DETECTOR_DEFAULT_MODEL=false, XDG_CACHE_HOME=/cache]
patches:
  - path: deployment.yaml
  - path: network-policy.yaml
  - patch: |
      {$patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: model-store}}
