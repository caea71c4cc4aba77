apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
images:
  - name: onnxd
    newName: registry.example.com/onnxd # where you pushed the image
    newTag: "0.2.0"
