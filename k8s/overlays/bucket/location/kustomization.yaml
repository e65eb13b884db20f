# Where the store is, for the service and the training job alike.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: store-location
    envs: [store.env]
