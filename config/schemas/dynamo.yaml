# NVIDIA Dynamo's frontend and workers, as of 1.6.1. A worker's page also holds its engine's families.
format: 1
server: dynamo
title: Dynamo

prefixes: [dynamo_]
shares_page: true
signs:
  - {families: [dynamo_frontend_*], priority: 30, role: frontend}
  - {families: [dynamo_component_*], priority: 30}

# A prefill worker's component is "prefill". A decode worker's is "backend", as is that of one that does both.
role_labels: [dynamo_component]
model_labels: [model, model_name]
labels: {dp_rank: inference.engine.index}
# A worker puts these on its engine's series too.
keep_if_several: [dynamo_namespace, dynamo_component, worker_id]
shares: [dynamo_endpoint]
closed_port_advice: A Dynamo worker opens no metrics port unless DYN_SYSTEM_PORT is set.
notices:
  - text: The frontend has had no request yet; its request families appear with the first.
    when:
      has: [frontend_*]
      lacks: [frontend_request*, frontend_inflight_requests, frontend_time_to_first_token_seconds, frontend_output_*]

sections:
  # These appear with the first request that ends.
  - with: [frontend_requests_total, frontend_request_duration_seconds]
    families:
      frontend_requests_total: {type: counter, to: inference.requests.finished, select: {status: [success]},
        shares: [endpoint, request_type, error_type]}
      # Requests that failed or were cancelled are in it too.
      frontend_request_duration_seconds: {type: histogram, to: gen_ai.server.request.duration}

  # These appear with the first token, which an embedding model never makes.
  - with: [frontend_time_to_first_token_seconds, frontend_output_tokens_total]
    families:
      frontend_time_to_first_token_seconds: {type: histogram, to: gen_ai.server.time_to_first_token}
      frontend_output_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: output}}
      frontend_input_sequence_tokens: {type: histogram, to: inference.request.input_tokens,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: input}}]}

  # A request publishes these after 64 tokens, or when it ends.
  - with: [frontend_requests_total]
    after: [{more: frontend_output_tokens_total, than: frontend_time_to_first_token_seconds, times: 64}]
    families:
      frontend_inter_token_latency_seconds: {type: histogram, to: inference.inter_token_latency}
      frontend_output_sequence_tokens: {type: histogram, to: inference.request.output_tokens}

  # The frontend's open requests include the waiting ones, and its queued ones those in prefill. Neither has
  # the shared meaning, so they pass through.
  - optional: true
    families:
      frontend_cached_tokens: {type: histogram, to: inference.prefix_cache.hits, take: sum}

  # A worker's own families give a shared metric only where the engine's do not.
  - optional: true
    families:
      # Cancelled and failed requests count too.
      component_request_duration_seconds: {type: histogram, to: inference.requests.finished, take: count,
        select: {dynamo_endpoint: [generate]}}
      # Despite its name, this is a fraction.
      component_gpu_cache_usage_percent: {type: gauge, to: inference.kv_cache.utilization}
      component_model_load_time_seconds: {type: gauge, to: inference.model.load_time}

derived:
  gen_ai.server.time_per_output_token:
    - recent_gaps: {gaps: inference.inter_token_latency, requests: inference.request.output_tokens}
