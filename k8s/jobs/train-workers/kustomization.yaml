# The training Job on two workers with a GPU each. It goes with the GPU overlay, and comes after ../files-shared.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [../train, network.yaml]
images:
  - {name: rcnn-serve-gpu, newName: rcnn-serve, newTag: train-gpu}
patches:
  - path: job.yaml
