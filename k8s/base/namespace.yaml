apiVersion: v1
kind: Namespace
metadata:
  name: rcnn-serve
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
