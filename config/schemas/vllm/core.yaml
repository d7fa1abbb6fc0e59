# What vLLM exposes by default. Where two families give one metric, the first is preferred.
format: 1
server: vllm

sections:
  - group: latency
    families:
      time_to_first_token_seconds: {type: histogram, to: gen_ai.server.time_to_first_token, bounds: {
        ..0.8.4: [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10],
        0.8.4: [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10,
          20, 40, 80, 160, 640, 2560]}}
      e2e_request_latency_seconds: {type: histogram, to: gen_ai.server.request.duration, in: [V0, V1 0.7.3, Rust],
        bounds: {
          ..0.6.4: [1, 2.5, 5, 10, 15, 20, 30, 40, 50, 60],
          0.6.4..0.8.4: [0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60],
          0.8.4: [0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680]}}
      request_time_per_output_token_seconds: {type: histogram, to: gen_ai.server.time_per_output_token,
        since: 0.11.0, correction: zero_for_one_token,
        bounds: {..: [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80]}}
      # On V0 and under Ray, gaps have no series until a request makes a second token.
      inter_token_latency_seconds: {type: histogram, to: inference.inter_token_latency, since: 0.10.2,
        after: [{more: generation_tokens_total, than: time_to_first_token_seconds}]}
      # Despite its name, this has a value for each gap between tokens.
      time_per_output_token_seconds: {type: histogram, to: inference.inter_token_latency,
        deprecated: 0.10.2, hidden: 0.12.0, removed: 0.15.0, replaced_by: [inter_token_latency_seconds],
        after: [{more: generation_tokens_total, than: time_to_first_token_seconds}]}
      request_render_duration_seconds: {type: histogram, unit: s, keep: [request_type],
        since: 0.34.0, in: [V1, Rust 0.35.0], optional: true, without_stats: true, per_engine: false,
        about: Time that the frontend took to tokenize a request}

  - group: latency
    since: 0.6.4
    in: [V0, V1 0.7.3, Rust]
    families:
      request_queue_time_seconds: {type: histogram, to: inference.request.queue_time}
      request_prefill_time_seconds: {type: histogram, to: inference.request.prefill_time}
      request_decode_time_seconds: {type: histogram, to: inference.request.decode_time}
      request_inference_time_seconds: {type: histogram, unit: s, about: "A request's prefill and decode time together"}

  - group: tokens
    families:
      prompt_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: input}}
      generation_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: output}}
      request_prompt_tokens: {type: histogram, to: inference.request.input_tokens, since: 0.4.2}
      request_generation_tokens: {type: histogram, to: inference.request.output_tokens, since: 0.4.2}
      iteration_tokens_total: {type: histogram, unit: "{token}", since: 0.6.4, in: [V0, V1 0.7.3, Rust 0.30.0],
        about: "Tokens that one engine step processed; from 0.23 without cached ones"}
      request_max_num_generation_tokens: {type: histogram, unit: "{token}", since: 0.6.4, in: [V0, V1 0.8.0, Rust],
        about: "Length of the longest of a request's completions"}
      request_params_max_tokens: {type: histogram, unit: "{token}", since: 0.6.4, in: [V0, V1 0.8.0, Rust],
        about: "A request's limit on output tokens"}
      request_prefill_kv_computed_tokens: {type: histogram, unit: "{token}", since: 0.13.0,
        about: "Tokens of a request's prompt that no cache supplied"}
      prompt_tokens_by_source_total: {type: counter, unit: "{token}", keep: [source], since: 0.16.0,
        about: "Prompt tokens, by where their KV entries came from"}
      prompt_tokens_recomputed_total: {type: counter, unit: "{token}", since: 0.16.0, removed: 0.20.0,
        about: Cached prompt tokens that had to be computed again}
      tokens_total: {type: counter, unit: "{token}", since: 0.6.4, removed: 0.8.0, in: [V0], optional: true,
        about: Declared for all tokens but never given a value}

  # NIM's request_success_total has no finish reason, so this family is listed first and preferred.
  - group: requests
    in: [NIM]
    optional: true
    families:
      request_finish_total: {type: counter, to: inference.requests.finished,
        labels: {finished_reason: inference.finish_reason}}
      request_failure_total: {type: counter, unit: "{request}", about: Requests that NIM counts as failed}
      num_request_max: {type: gauge, to: inference.requests.limit}

  - group: requests
    families:
      num_requests_running: {type: gauge, to: inference.requests.running}
      num_requests_waiting: {type: gauge, to: inference.requests.waiting}
      request_success_total: {type: counter, to: inference.requests.finished,
        labels: {finished_reason: inference.finish_reason}, since: 0.4.2, in: [V0, V1 0.7.2, Rust]}
      num_preemptions_total: {type: counter, to: inference.preemptions, since: 0.4.3, in: [V0, V1 0.8.0, Rust]}
      request_params_n: {type: histogram, to: inference.request.choices, since: 0.4.2, in: [V0, V1 0.8.0, Rust]}
      request_params_best_of: {type: histogram, to: inference.request.candidates, since: 0.4.2, removed: 0.6.3}
      num_requests_waiting_by_reason: {type: gauge, unit: "{request}", keep: [reason], since: 0.20.0,
        about: "Queued requests, by what holds them up"}
      request_num_preemptions: {type: histogram, unit: "{preemption}", since: 0.30.0, in: [V1, Rust 0.31.0],
        about: How often a request was preempted before it finished}
      admission_rejections_total: {type: counter, unit: "{request}", keep: [reason], since: 0.32.0,
        in: [V1, Rust 0.35.0], per_engine: false, about: Requests refused because the queue was at its limit}

  - group: cache
    since: 0.9.2
    in: [V1, Rust]
    families:
      kv_cache_usage_perc: {type: gauge, to: inference.kv_cache.utilization}
      prefix_cache_queries_total: {type: counter, to: inference.prefix_cache.queries}
      prefix_cache_hits_total: {type: counter, to: inference.prefix_cache.hits}

  - deprecated: 0.9.2
    hidden: 0.11.0
    removed: 0.12.0
    families:
      gpu_cache_usage_perc: {type: gauge, to: inference.kv_cache.utilization, replaced_by: [kv_cache_usage_perc]}
      gpu_prefix_cache_queries_total: {type: counter, to: inference.prefix_cache.queries,
        since: 0.7.3, in: [V1], replaced_by: [prefix_cache_queries_total],
        scale_before: {release: 0.9.0, family: cache_config_info, label: block_size}}
      gpu_prefix_cache_hits_total: {type: counter, to: inference.prefix_cache.hits,
        since: 0.7.3, in: [V1], replaced_by: [prefix_cache_hits_total],
        scale_before: {release: 0.9.0, family: cache_config_info, label: block_size}}

  - group: cache
    families:
      cache_config_info:
        type: gauge
        in: [V0, V1 0.8.0, Rust 0.34.0]
        to: inference.kv_cache.block_size
        take: {label_product: [block_size]}
        also:
          - {to: inference.kv_cache.capacity, take: {label_product: [kv_cache_size_tokens]}, since: 0.24.0}
          # num_gpu_blocks is the sum over the engines. Where Mamba layers share the blocks, it gives no tokens.
          - to: inference.kv_cache.capacity
            take: {label_product: [block_size, num_gpu_blocks]}
            split_over: engine
            select: {mamba_block_size: ["", "None"], mamba_page_size_padded: ["", "None"],
              is_attention_free: ["", "False"]}
      external_prefix_cache_queries_total: {type: counter, unit: "{token}", since: 0.11.1,
        about: Prompt tokens that a KV connector was asked for}
      external_prefix_cache_hits_total: {type: counter, unit: "{token}", since: 0.11.1,
        about: Prompt tokens that a KV connector supplied}
      mm_cache_queries_total: {type: counter, unit: "{item}", since: 0.11.1, in: [V1],
        about: Images and other media that the multimodal cache was asked for}
      mm_cache_hits_total: {type: counter, unit: "{item}", since: 0.11.1, in: [V1],
        about: Images and other media that the multimodal cache supplied}
      prompt_tokens_cached_total: {type: counter, unit: "{token}", since: 0.16.0,
        about: Prompt tokens that any cache supplied}
      prompt_tokens_cached_by_source_total: {type: counter, unit: "{token}", keep: [source], since: 0.32.0,
        about: "Prompt tokens that a cache supplied, by the tier that held them"}

  - group: engine
    families:
      engine_sleep_state: {type: gauge, unit: "1", merge: max, keep: [sleep_state], since: 0.11.1,
        in: [V1, Rust 0.34.0], about: "1 for the sleep state that the engine is in, and 0 for the others"}

  # These stay at 0 without --enable-mfu-metrics.
  - group: hardware
    since: 0.17.0
    families:
      estimated_flops_per_gpu_total: {type: counter, unit: "{flop}",
        about: "Floating-point operations on each GPU, as vLLM estimates them"}
      estimated_read_bytes_per_gpu_total: {type: counter, unit: By,
        about: "Bytes read from each GPU's memory, as vLLM estimates them"}
      estimated_write_bytes_per_gpu_total: {type: counter, unit: By,
        about: "Bytes written to each GPU's memory, as vLLM estimates them"}

  - group: tokens
    deprecated: 0.4.2
    removed: 0.7.0
    families:
      avg_prompt_throughput_toks_per_s: {type: gauge, to: vllm.avg_prompt_throughput, unit: "{token}/s",
        replaced_by: [prompt_tokens_total], about: Prompt tokens a second since vLLM last logged its statistics}
      avg_generation_throughput_toks_per_s: {type: gauge, to: vllm.avg_generation_throughput, unit: "{token}/s",
        replaced_by: [generation_tokens_total], about: Generated tokens a second since vLLM last logged its statistics}

  - group: cache
    in: [V0]
    deprecated: 0.8.0
    hidden: 0.8.3
    removed: 0.9.1
    families:
      num_requests_swapped: {type: gauge, unit: "{request}", group: requests,
        about: Requests whose KV blocks were moved out to CPU memory}
      cpu_cache_usage_perc: {type: gauge, unit: "1", merge: mean, about: Fraction of the CPU swap space in use}
      # Both hit rates read -1 while prefix caching is off.
      gpu_prefix_cache_hit_rate: {type: gauge, unit: "1", merge: mean, min: 0, since: 0.5.5,
        replaced_by: [gpu_prefix_cache_hits_total, gpu_prefix_cache_queries_total],
        about: Fraction of prefix lookups that GPU blocks satisfied}
      cpu_prefix_cache_hit_rate: {type: gauge, unit: "1", merge: mean, min: 0, since: 0.5.5,
        about: Fraction of prefix lookups that CPU blocks satisfied}
      time_in_queue_requests: {type: histogram, to: inference.request.queue_time, since: 0.6.4,
        replaced_by: [request_queue_time_seconds]}

  - group: runtime
    prefixed: false
    since: 0.8.3
    optional: true
    without_stats: true
    per_engine: false
    families:
      http_requests_total: {type: counter, unit: "{request}", keep: [handler, method, status],
        about: HTTP requests that the API server answered}
      http_request_duration_seconds: {type: histogram, unit: s, keep: [handler, method],
        about: "Time to answer an HTTP request, by route"}
      http_request_duration_highr_seconds: {type: histogram, unit: s,
        about: "Time to answer an HTTP request, over all routes and with more buckets"}
      http_request_size_bytes: {type: summary, unit: By, keep: [handler], in: [V0, V1],
        about: "Length of an HTTP request's body"}
      http_response_size_bytes: {type: summary, unit: By, keep: [handler], in: [V0, V1],
        about: "Length of an HTTP response's body"}

derived:
  gen_ai.server.time_per_output_token:
    - per_token: {time: inference.request.decode_time, tokens: inference.request.output_tokens}
    - recent_gaps: {gaps: inference.inter_token_latency, requests: inference.request.output_tokens}
    - recent_gaps: {gaps: inference.inter_token_latency, requests: gen_ai.server.request.duration}
  inference.engine.stall_time: []

# An engine reports its queue after each step, so one that hangs while idle shows only at the frontend.
stall:
  arrivals: [{family: request_render_duration_seconds}]
  departures: [{family: http_requests_total, prefixed: false, select: {method: [POST]}}]

# Labels that tell apart releases whose families are the same.
clues:
  - {family: num_requests_running, in: [V1, Rust], labels: {engine: 0.8.3}}
  - {family: cache_config_info, in: [V1, Rust], labels: {engine: 0.9.0}, strict: true}
  - family: cache_config_info
    labels:
      num_gpu_blocks_override: 0.4.1
      cpu_offload_gb: 0.5.3..0.18.0
      is_attention_free: 0.6.3
      calculate_kv_scales: 0.7.0..0.28.0
      prefix_caching_hash_algo: 0.8.3
      swap_space: 0.8.5..0.18.0
      cpu_kvcache_space_bytes: 0.9.2..0.20.0
      mamba_page_size_padded: 0.10.0
      mamba_cache_dtype: 0.10.1
      kv_cache_memory_bytes: 0.10.2
      kv_offloading_backend: 0.11.1
      mamba_cache_mode: 0.15.0..0.35.0
      cpu_offload_params: 0.17.0..0.18.0
      user_specified_block_size: 0.18.0
      kv_cache_dtype_skip_layers: 0.19.0
      user_specified_mamba_block_size: 0.20.0..0.32.0
      kv_cache_size_tokens: 0.24.0
      skip_page_size_padded: 0.25.0
      prefix_match_unit: 0.26.0
      use_replayssm: 0.27.0
      kv_cache_layout: 0.29.0
      enable_mamba_fine_grained_prefix_cache: 0.30.0..0.31.0
      swa_bounded_replay: 0.31.0
      cache_hit_alignment_tokens: 0.32.0
      simple_cpu_offload_num_blocks: 0.33.0..0.35.0
      enable_extensible_kv_cache: 0.34.0
