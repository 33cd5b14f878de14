# Two replicas on a PostgreSQL server of yours. Push the image and name it below, and then:
#   kubectl create secret generic kindred --from-file=keys --from-literal=store=postgresql://...
#   kubectl apply -f examples/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kindred
spec:
  replicas: 2
  selector:
    matchLabels: {app: kindred}
  template:
    metadata:
      labels: {app: kindred}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: kindred
          image: kindred:0.2.0
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: KINDRED_API_KEYS_FILE
              value: /etc/kindred/keys
            - name: KINDRED_STORE
              valueFrom:
                secretKeyRef: {name: kindred, key: store}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          # /ready would take every pod away while the store is down, though they can still predict.
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          # The Service needs a moment to stop sending requests here.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: keys, mountPath: /etc/kindred, readOnly: true}
      volumes:
        - name: keys
          secret:
            secretName: kindred
            items:
              - {key: keys, path: keys}
---
apiVersion: v1
kind: Service
metadata:
  name: kindred
spec:
  selector: {app: kindred}
  ports:
    - {port: 80, targetPort: http}
