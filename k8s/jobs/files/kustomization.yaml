# The training Job's volume, and a pod through which `kubectl cp` reaches it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rcnn-serve
resources: [volume.yaml, pod.yaml]
