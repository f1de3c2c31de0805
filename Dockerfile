FROM rust:1.100-slim-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends libopenblas-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN cargo build --release --locked --features lapack

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl libopenblas0-pthread tini \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/tastemaker /usr/local/bin/tastemaker
USER 10001:10001
# The empty URL is an error until it is set, so that no container writes to a file that dies with it.
# OpenBLAS's own threads would train at the priority of requests.
ENV TASTEMAKER_DATABASE_URL="" \
    TASTEMAKER_SERVER_LISTEN=0.0.0.0:8080 \
    OPENBLAS_NUM_THREADS=1
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s --start-period=10m CMD ["curl", "-fsS", "http://127.0.0.1:8080/healthz"]
# Process 1 ignores the signals that it does not handle, so nothing could stop a load or an import.
ENTRYPOINT ["tini", "--", "tastemaker"]
CMD ["serve"]
