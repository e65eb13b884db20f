# The training job, publishing to the bucket. Its one volume, for the data and the run, comes from jobs/files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [../../../jobs/train, ../location, service-account.yaml]
patches:
  - path: job.yaml
