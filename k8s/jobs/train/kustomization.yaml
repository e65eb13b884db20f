# It starts at once, so put the dataset in place first: see ../files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [job.yaml]
images:
  - {name: rcnn-serve, newName: rcnn-serve, newTag: train}
