# From the repository's root:  docker build -f docker/Dockerfile -t infertap:0.1.0 .

# Runs on the builder's own architecture and cross-compiles, so a build for the other one needs no emulation.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-slim-bookworm AS build
ARG TARGETARCH
WORKDIR /src
RUN set -eu; \
    case "$TARGETARCH" in amd64) cpu=x86_64 ;; arm64) cpu=aarch64 ;; *) echo "build for amd64 or arm64"; exit 1 ;; esac; \
    target="$cpu-unknown-linux-gnu"; \
    if [ "$cpu" != "$(uname -m)" ]; then \
        apt-get update; \
        apt-get install -y --no-install-recommends "gcc-$(echo "$cpu" | tr _ -)-linux-gnu" "libc6-dev-$TARGETARCH-cross"; \
        rustup target add "$target"; \
    fi; \
    mkdir .cargo; \
    printf '[build]\ntarget = "%s"\n[target.%s]\nlinker = "%s"\nrustflags = ["-C", "target-feature=+crt-static"]\n' \
        "$target" "$target" "$cpu-linux-gnu-gcc" >.cargo/config.toml

# The dependencies get a layer of their own. Cargo refuses a manifest that lists targets whose files are not copied.
COPY Cargo.toml Cargo.lock ./
RUN sed -i -E '/^\[\[(bench|example|test)\]\]/,/^$/d' Cargo.toml \
    && mkdir src && echo 'fn main() {}' >src/main.rs \
    && cargo build --release --locked

COPY build.rs ./
COPY link link
COPY config config
COPY src src
RUN touch src/main.rs \
    && cargo build --release --locked \
    && mkdir -p /out/state && cp target/*-linux-gnu/release/infertap /out/

# Only the binary, for `--target binary --output DIR`.
FROM scratch AS binary
COPY --from=build /out/infertap /

FROM scratch
ARG VERSION=0.1.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="infertap" \
      org.opencontainers.image.description="OpenTelemetry sidecar for model servers" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="$VERSION" \
      org.opencontainers.image.revision="$REVISION" \
      org.opencontainers.image.source="$SOURCE"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/infertap /usr/local/bin/infertap
# A named volume mounted here inherits the owner.
COPY --from=build --chown=65532:65532 /out/state /var/lib/infertap
COPY LICENSE /LICENSE
ENV PATH=/usr/local/bin
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9464
HEALTHCHECK --interval=30s --timeout=5s --start-period=5s CMD ["infertap", "health"]
ENTRYPOINT ["infertap"]
CMD ["run"]
