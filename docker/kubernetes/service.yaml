apiVersion: v1
kind: Service
metadata:
  name: onnxd
spec:
  selector:
    app.kubernetes.io/name: onnxd
  ports:
    - name: http
      port: 8501
      targetPort: http
    - name: grpc
      port: 8500
      targetPort: grpc
