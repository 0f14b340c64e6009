# Adds join, for labels that come later. The service needs STREAM_NB_KEYED. See docs/deploy.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-nb-join
spec:
  serviceName: stream-nb-join
  replicas: 1  # a second one stands by, with a state file of its own
  selector:
    matchLabels: {app.kubernetes.io/name: stream-nb-join}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-nb-join}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: join
          image: stream-nb:0.1.0
          args: [join]
          env:
            - {name: STREAM_NB_BOOTSTRAP, value: "kafka:9092"}
            - {name: STREAM_NB_HTTP, value: "0.0.0.0:8080"}
            - {name: TMPDIR, value: /tmp}
            - name: STREAM_NB_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: stream-nb, key: http-token}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}  # for --label-wait's worth of the unlabeled topic
---
# For Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: stream-nb-join
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-nb-join}
  ports:
    - {name: http, port: 8080, targetPort: http}
