# Scores one large file on eight pods, each of which writes its share. Not part of the kustomization:
#     kubectl apply -f docker/kubernetes/score-job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: onnxd-score
spec:
  completionMode: Indexed
  completions: 8 # the N of --part
  parallelism: 8
  template:
    spec:
      # A share appears whole or not at all, so a pod that is tried again repeats nothing.
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: onnxd
          image: registry.example.com/onnxd:0.2.0 # where you pushed the image
          args:
            - score
            - /models/model
            - /data/input.csv
            - --part=$(PART)/8
            - --output=/data/scored-$(PART).csv
            - --rejects=/data/rejects-$(PART).csv
          env:
            - name: PART
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
            limits:
              cpu: "2"
              memory: 1Gi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: data
              mountPath: /data
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: onnxd-models
            readOnly: true
        - name: data
          persistentVolumeClaim:
            claimName: onnxd-data
