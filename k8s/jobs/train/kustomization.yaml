apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [job.yaml, volume.yaml]
images:
  - {name: rcnn-serve, newName: rcnn-serve, newTag: train}
