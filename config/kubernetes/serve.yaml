apiVersion: apps/v1
kind: Deployment
metadata:
  name: tastemaker-serve
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: tastemaker, role: serve }
  template:
    metadata:
      labels: { app: tastemaker, role: serve }
    spec:
      containers:
        - name: tastemaker
          env:
            - { name: TASTEMAKER_SERVER_ROLE, value: serve }
            - { name: TASTEMAKER_SERVER_DRAIN_TIME, value: 10s }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          # For 10 million ratings.
          resources:
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 1536Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: tastemaker
spec:
  selector: { app: tastemaker, role: serve }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tastemaker-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: tastemaker, role: serve }
