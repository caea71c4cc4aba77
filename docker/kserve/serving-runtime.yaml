apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: onnxd
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: onnx
      version: "1"
      autoSelect: true
      priority: 2
  protocolVersions: [v1, v2]
  containers:
    - name: kserve-container
      image: registry.example.com/onnxd:0.2.0 # where you pushed the image
      # KServe downloads storageUri to /mnt/models. It is one model's folder, or a repository with a model
      # that is named like the InferenceService.
      args: [serve, --models, /mnt/models, --model-name, "{{.Name}}", --port, "8080", --grace-ms, "10000"]
      ports:
        - containerPort: 8080
          protocol: TCP
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8080
      resources:
        requests:
          cpu: "1"
          memory: 2Gi
        limits:
          cpu: "1"
          memory: 2Gi
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
