# Tastemaker on localhost:8080, with Postgres, and Prometheus on localhost:9090. docs/operations.md gives the commands.
name: tastemaker

services:
  tastemaker:
    build: .
    environment:
      TASTEMAKER_DATABASE_URL: postgres://tastemaker@postgres/tastemaker
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      TASTEMAKER_ADMIN_KEY: ${TASTEMAKER_ADMIN_KEY:?choose a key}
      TASTEMAKER_METRICS_KEY: ${TASTEMAKER_METRICS_KEY:?choose another key}
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      postgres: { condition: service_healthy }
    stop_grace_period: 20s
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: tastemaker
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    healthcheck:
      # Over TCP, since the image first runs a temporary server on its socket.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "tastemaker"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./config/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [metrics_key]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

secrets:
  metrics_key: { environment: TASTEMAKER_METRICS_KEY }

volumes:
  postgres:
  prometheus:
