# The calls that vLLM handled, and those that failed.
format: 1
server: vllm

inputs:
  calls:
    family: http_requests_total
    prefixed: false
    select:
      method: [POST]
      handler: &inference [/v1/completions, /v1/chat/completions, /v1/chat/completions/batch, /v1/responses,
        /v1/messages, /v1/embeddings, /v1/audio/transcriptions, /v1/audio/translations, /v1/score, /v1/rerank,
        /v1/decisions, /v2/embed, /v2/rerank, /cohere/v2/chat, /inference/v1/generate, /invocations, /classify,
        /pooling, /score, /rerank, /generative_scoring]
  client_errors: {family: http_requests_total, prefixed: false,
    select: {method: [POST], handler: *inference, status: [4xx]}}
  server_errors: {family: http_requests_total, prefixed: false,
    select: {method: [POST], handler: *inference, status: [5xx]}}
  # This one has samples before the first call.
  http: {family: http_request_duration_highr_seconds, prefixed: false}
  rejections: {family: admission_rejections_total}
  engine_errors: {family: request_success_total, select: {finished_reason: [error]}}
  engine_aborts: {family: request_success_total, select: {finished_reason: [abort]}}

derived:
  inference.requests.handled:
    - count: {per: server, of: [calls], with: [http]}
  inference.requests.failed:
    - count: {attributes: {error.type: invalid}, per: server, of: [client_errors], with: [http, calls]}
    - count: {attributes: {error.type: rejected}, of: [rejections]}
    # A rejection is a 503. An engine's error is a 500, unless its stream has begun.
    - count: {attributes: {error.type: server}, per: server, of: [server_errors], less: [rejections],
        at_least: [engine_errors], with: [http, calls]}
    # The Rust frontend counts hang-ups here. The Python one counts only what the engine itself aborts.
    - count: {attributes: {error.type: aborted}, in: [V1, Rust], of: [engine_aborts]}
    # A preempted request waits again after its first token. V0 would give it a second one.
    - remainder: {attributes: {error.type: aborted}, in: [V1], started: gen_ai.server.time_to_first_token,
        finished: inference.requests.finished, open: [inference.requests.running, inference.requests.waiting]}
