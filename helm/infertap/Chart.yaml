apiVersion: v2
name: infertap
description: OpenTelemetry sidecar for vLLM, Triton and JetStream
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [opentelemetry, vllm, triton, jetstream, metrics]
