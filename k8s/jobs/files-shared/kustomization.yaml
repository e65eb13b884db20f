# ../files on a share, which workers on several nodes can mount. User 10001 must be able to write to it: see overlays/gpu.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../files]
patches:
  - target: {kind: PersistentVolumeClaim}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
      # - {op: add, path: /spec/storageClassName, value: YOUR-CLASS}
