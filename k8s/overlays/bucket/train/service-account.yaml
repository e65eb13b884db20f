# Bind it to a cloud role that may write to the bucket, or else create the Secret store-publisher-credentials.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: train
