# Bind it to a cloud role that may read the bucket, or else create the Secret store-credentials.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: detector
