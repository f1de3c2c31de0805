# What the pods of both deployments share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: both
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # These would arrive as TASTEMAKER_PORT and the like.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tastemaker
          image: tastemaker
          envFrom: [{ secretRef: { name: tastemaker } }]
          ports: [{ name: http, containerPort: 8080 }]
          # The port opens only once the store is loaded.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: scratch, mountPath: /tmp }]
      volumes: [{ name: scratch, emptyDir: {} }]
