apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [namespace.yaml, deployment.yaml, service.yaml, store.yaml, disruption-budget.yaml, network-policy.yaml]
configMapGenerator:
  - name: detector-settings
    literals:
      - DETECTOR_STORE=/model-store
      - DETECTOR_REQUEST_TIMEOUT=60
      - DETECTOR_MEMORY_BUDGET_MIB=1000
