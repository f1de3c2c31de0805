# It has no readiness probe: a replica that only trains never reports ready, and a rollout would wait for ever.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tastemaker-train
spec:
  replicas: 1
  selector:
    matchLabels: { app: tastemaker, role: train }
  template:
    metadata:
      labels: { app: tastemaker, role: train }
    spec:
      containers:
        - name: tastemaker
          env:
            - { name: TASTEMAKER_SERVER_ROLE, value: train }
          # For 10 million ratings.
          resources:
            requests: { cpu: "2", memory: 3Gi }
            limits: { memory: 3Gi }
