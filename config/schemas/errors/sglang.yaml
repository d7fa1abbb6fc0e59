# The calls that SGLang handled, and those that failed.
format: 1
server: sglang

inputs:
  calls:
    family: http_responses_total
    since: 0.5.23
    select:
      method: &methods [POST, PUT]
      endpoint: &inference [/generate, /encode, /classify, /v1/completions, /v1/chat/completions, /v1/responses,
        /v1/messages, /v1/embeddings, /v1/classify, /v1/score, /v1/rerank, /v1/audio/transcriptions, /api/chat,
        /api/generate, /invocations, /vertex_generate]
  successes: {family: http_responses_total, since: 0.5.23,
    select: {method: *methods, endpoint: *inference, status_code: ["200"]}}
  client_errors: {family: http_responses_total, since: 0.5.23,
    select: {method: *methods, endpoint: *inference,
      status_code: ["400", "401", "403", "404", "405", "408", "409", "413", "415", "422"]}}
  rejections: {family: http_responses_total, since: 0.5.23,
    select: {method: *methods, endpoint: *inference, status_code: ["429", "503"]}}
  server_errors: {family: http_responses_total, since: 0.5.23,
    select: {method: *methods, endpoint: *inference, status_code: ["500", "501", "502", "504"]}}
  # Scrapes count here, so it has samples before the first call.
  http: {family: http_requests_total, since: 0.5.23}
  aborts: {family: num_aborted_requests_total, since: 0.4.10}
  ended: {family: num_requests_total, since: 0.4.10}

derived:
  inference.requests.handled:
    - count: {per: server, of: [calls], with: [http]}
  inference.requests.failed:
    # A client that leaves before the first token is an abort and a 400. Only those end in the engine without a 200.
    - count: {attributes: {error.type: invalid}, per: server, of: [client_errors], with: [http, calls],
        overlap: {with: [aborts], at_most: [ended], less: [successes]}}
    - count: {attributes: {error.type: rejected}, per: server, of: [rejections], with: [http, calls]}
    - count: {attributes: {error.type: server}, per: server, of: [server_errors], with: [http, calls]}
    - count: {attributes: {error.type: aborted}, of: [aborts], with: [ended]}
