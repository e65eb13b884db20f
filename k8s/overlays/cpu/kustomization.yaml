# For a plain one-node cluster, and that is its limit: the store is ReadWriteOnce, so pods on other nodes cannot mount it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [../../base]
images:
  - {name: rcnn-serve, newName: rcnn-serve, newTag: serve-cpu}
configMapGenerator:
  - name: detector-settings
    behavior: merge
    literals: [DETECTOR_DEVICE=cpu]
