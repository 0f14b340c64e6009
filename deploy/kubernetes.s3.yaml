# Replicas that share a snapshot in a bucket, in place of kubernetes.yaml. Set the image,
# STREAM_NB_BOOTSTRAP, STREAM_NB_MODEL and AWS_REGION, and make the secrets first. See docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-nb
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: stream-nb}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-nb}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # the Service's variables would begin STREAM_NB_, as options do
      terminationGracePeriodSeconds: 60  # time for the last checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: stream-nb
          image: stream-nb:0.1.0
          envFrom:
            - secretRef: {name: stream-nb-store, optional: true}  # not needed with a role
          env:
            - {name: STREAM_NB_BOOTSTRAP, value: "kafka:9092"}
            - {name: STREAM_NB_HTTP, value: "0.0.0.0:8080"}
            - {name: STREAM_NB_MODEL, value: "s3://BUCKET/stream-nb.msgpack"}
            - {name: AWS_REGION, value: us-east-1}
            - {name: TMPDIR, value: /dev/shm}  # every pod has it, in memory
            - name: STREAM_NB_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: stream-nb, key: http-token}
            - name: STREAM_NB_INSTANCE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
# For /predict: only replicas that are ready.
apiVersion: v1
kind: Service
metadata:
  name: stream-nb
spec:
  selector: {app.kubernetes.io/name: stream-nb}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# For Prometheus: every replica, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: stream-nb-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-nb}
  ports:
    - {name: http, port: 8080, targetPort: http}
