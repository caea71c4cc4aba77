apiVersion: apps/v1
kind: Deployment
metadata:
  name: onnxd
spec:
  # No replica count: the autoscaler owns it.
  selector:
    matchLabels:
      app.kubernetes.io/name: onnxd
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: onnxd
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
    spec:
      automountServiceAccountToken: false
      # A Service named onnxd would otherwise set ONNXD_PORT=tcp://... in the pod.
      enableServiceLinks: false
      # Longer than the grace time and the request deadline together.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: onnxd
      containers:
        - name: onnxd
          image: onnxd
          env:
            # Keep serving while the endpoint's removal reaches every proxy.
            - name: ONNXD_GRACE_MS
              value: "10000"
            - name: ONNXD_LOG_FORMAT
              value: json
          ports:
            - name: http
              containerPort: 8501
            - name: grpc
              containerPort: 8500
          # The daemon sizes its workers and its memory budgets from the limits.
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              cpu: "2"
              memory: 2Gi
          readinessProbe:
            httpGet:
              path: /v2/health/ready
              port: http
            periodSeconds: 2
          livenessProbe:
            httpGet:
              path: /v2/health/live
              port: http
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: onnxd-models
            readOnly: true
