# vLLM, also under Ray Serve and inside NVIDIA NIM. Its families are in the files beside this one.
format: 1
server: vllm
title: vLLM

prefixes: ["vllm:", "ray_vllm:", ""]
signs:
  - {families: ["vllm:*", "ray_vllm:*"], priority: 10}
  # NIM drops the prefix.
  - families: [gpu_cache_usage_perc, kv_cache_usage_perc, num_requests_running, num_request_max, request_finish_total]
  - weak: true
    families: [num_requests_waiting, prompt_tokens_total, generation_tokens_total, request_success_total,
      time_to_first_token_seconds, time_per_output_token_seconds, e2e_request_latency_seconds]
  # With statistics off, the page has little besides the web framework's families.
  - {families: [http_request_duration_highr_seconds], weak: true}

releases: [0.4.0, 0.4.1, 0.4.2, 0.4.3, 0.5.0, 0.5.1, 0.5.2, 0.5.3, 0.5.4, 0.5.5, 0.6.0, 0.6.1, 0.6.2, 0.6.3,
  0.6.4, 0.6.5, 0.6.6, 0.7.0, 0.7.1, 0.7.2, 0.7.3, 0.8.0, 0.8.1, 0.8.2, 0.8.3, 0.8.4, 0.8.5, 0.9.0, 0.9.1,
  0.9.2, 0.10.0, 0.10.1, 0.10.2, 0.11.0, 0.11.1, 0.11.2, 0.12.0, 0.13.0, 0.14.0, 0.14.1, 0.15.0, 0.16.0,
  0.17.0, 0.18.0, 0.19.0, 0.19.1, 0.20.0, 0.21.0, 0.22.0, 0.23.0, 0.24.0, 0.25.0, 0.26.0, 0.27.0, 0.28.0,
  0.29.0, 0.30.0, 0.31.0, 0.32.0, 0.33.0, 0.34.0, 0.35.0]

variants:
  V1: {releases: 0.7.1, usual: 0.8.0}
  # V0 creates each series when it first has a value.
  V0: {releases: ..0.11.0, with: [request_success_total, e2e_request_latency_seconds]}
  Rust: {releases: 0.22.0}
  Ray:
    prefix: "ray_vllm:"
    with: [request_success_total, e2e_request_latency_seconds]
    expects: [num_requests_running, num_requests_waiting, gpu_cache_usage_perc, kv_cache_usage_perc,
      prompt_tokens_total, generation_tokens_total, time_to_first_token_seconds, time_per_output_token_seconds,
      inter_token_latency_seconds, e2e_request_latency_seconds, request_success_total]
  NIM:
    prefix: ""
    expects: [num_requests_running, num_requests_waiting, gpu_cache_usage_perc, kv_cache_usage_perc,
      prompt_tokens_total, generation_tokens_total, time_to_first_token_seconds, time_per_output_token_seconds,
      inter_token_latency_seconds, e2e_request_latency_seconds, request_success_total, request_prompt_tokens,
      request_generation_tokens]

model_labels: [model_name]
labels: {engine: inference.engine.index}
# Ray's page holds every replica on its node.
keep_if_several: [ReplicaId, WorkerId]
shares: [Component, JobId, NodeAddress, SessionName, Version]
replica_labels: [pid]
version_path: /version
hidden_flag: --show-hidden-metrics-for-version

switches:
  - advice: Start vLLM without --disable-log-stats to get its engine's metrics.
    main: true
    # The Rust frontend goes on counting tokens, and declares the engine's gauges without samples.
    when: {has: [generation_tokens_total], empty: [num_requests_running]}

spans:
  attributes:
    span: llm_request
    duration: gen_ai.latency.e2e
    ttft: gen_ai.latency.time_to_first_token
    decode_time: gen_ai.latency.time_in_model_decode
    input_tokens: gen_ai.usage.prompt_tokens
    output_tokens: gen_ai.usage.completion_tokens
    model: gen_ai.response.model
