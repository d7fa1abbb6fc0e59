# trtllm-serve, TensorRT-LLM's own server. For its backend in Triton, see triton/backends.yaml.
format: 1
server: trtllm
title: trtllm-serve

prefixes: [trtllm_, ""]
signs:
  - {families: [trtllm_*]}
  # Early builds have no prefix. NIM has the same names, without this label.
  - families: [request_success_total, e2e_request_latency_seconds, time_to_first_token_seconds,
      time_per_output_token_seconds, request_queue_time_seconds]
    labels: [engine_type]
    priority: 5

model_labels: [model_name]
labels: {dp_rank: inference.engine.index}
shares: [engine_type]
replica_labels: [pid]
# /metrics is JSON, and reading it empties it.
metrics_path: /prometheus/metrics
notices:
  - text: No request has ended yet; trtllm-serve creates its series with the first.
    when: {has: [model_config_info], lacks: [request_*, e2e_request_latency_seconds, num_requests_*]}
switches:
  - {advice: "Set return_perf_metrics: true in the options of trtllm-serve.", main: true}

sections:
  # Everything about a request is recorded when it ends, its first token included.
  - with: [request_success_total, e2e_request_latency_seconds]
    families:
      request_success_total: {type: counter, to: inference.requests.finished,
        labels: {finished_reason: inference.finish_reason, finish_reason: inference.finish_reason}}
      e2e_request_latency_seconds: {type: histogram, to: gen_ai.server.request.duration}
      time_to_first_token_seconds: {type: histogram, to: gen_ai.server.time_to_first_token}
      # Unlike old vLLM's family of this name, this has one value for each request that decoded.
      time_per_output_token_seconds: {type: histogram, to: gen_ai.server.time_per_output_token, not_for: [prefill],
        after: [{more: generation_tokens_total, than: request_success_total}]}

  - optional: true
    families:
      request_queue_time_seconds: {type: histogram, to: inference.request.queue_time}
      request_prefill_time_seconds: {type: histogram, to: inference.request.prefill_time}
      request_decode_time_seconds: {type: histogram, to: inference.request.decode_time}
      prompt_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: input}}
      generation_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: output}}
      prompt_cached_tokens_total: {type: counter, to: inference.prefix_cache.hits}

  # These too change only when a request ends. A long reply looks like a hang, so there is no stall time.
  - needs: "enable_iter_perf_stats: true"
    families:
      num_requests_running: {type: gauge, to: inference.requests.running}
      num_requests_waiting: {type: gauge, to: inference.requests.waiting}
      max_num_active_requests: {type: gauge, to: inference.requests.limit}
      kv_cache_utilization: {type: gauge, to: inference.kv_cache.utilization}
      kv_cache_tokens_per_block: {type: gauge, to: inference.kv_cache.block_size}
