apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onnxd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: onnxd
