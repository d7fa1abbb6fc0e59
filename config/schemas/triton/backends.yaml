# Triton's LLM backends. This file loads after core.yaml, so an engine's own figures are preferred.
format: 1
server: triton

sections:
  - needs: the vLLM backend, with REPORT_CUSTOM_METRICS on and disable_log_stats off
    since: 2.49.0
    with: ["vllm:*"]
    families:
      vllm:prompt_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: input}}
      vllm:generation_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: output}}
      vllm:time_to_first_token_seconds: {type: histogram, to: gen_ai.server.time_to_first_token,
        bounds: {..: [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]}}
      # Despite its name, this has a value for each gap between tokens.
      vllm:time_per_output_token_seconds: {type: histogram, to: inference.inter_token_latency}
      vllm:e2e_request_latency_seconds: {type: histogram, to: gen_ai.server.request.duration, since: 2.50.0,
        bounds: {..: [1, 2.5, 5, 10, 15, 20, 30, 40, 50, 60]}}
      vllm:request_prompt_tokens: {type: histogram, to: inference.request.input_tokens, since: 2.50.0}
      vllm:request_generation_tokens: {type: histogram, to: inference.request.output_tokens, since: 2.50.0}
      vllm:request_params_n: {type: histogram, to: inference.request.choices, since: 2.50.0}
      vllm:request_params_best_of: {type: histogram, to: inference.request.candidates, since: 2.50.0,
        removed: 2.54.0, optional: true}

  # Each of these families holds several quantities, which a label tells apart.
  - needs: the TensorRT-LLM backend
    since: 2.41.0
    group: engine
    with: [nv_trt_llm_*]
    families:
      nv_trt_llm_request_metrics:
        type: gauge
        to: inference.requests.running
        select: {request_type: [active]}
        also:
          - {to: inference.requests.waiting, select: {request_type: [waiting]}, since: 2.56.0}
          - {to: inference.requests.limit, select: {request_type: [max]}}
          - {to: triton.trt_llm.requests, select: {request_type: [scheduled, context]}, keep: [request_type],
            unit: "{request}", group: requests, about: "Requests in the latest step: all, and those in prefill"}
      nv_trt_llm_kv_cache_block_metrics:
        type: gauge
        to: inference.kv_cache.block_size
        select: {kv_cache_block_type: [tokens_per]}
        also:
          - {to: inference.kv_cache.utilization, select: {kv_cache_block_type: [fraction]}, since: 2.56.0}
          - {to: triton.trt_llm.kv_cache.blocks, select: {kv_cache_block_type: [max, free, used, reused]},
            keep: [kv_cache_block_type], unit: "{block}", group: cache, about: "Blocks of the KV cache, by state"}
      nv_trt_llm_runtime_memory_metrics: {type: gauge, to: triton.trt_llm.memory.usage, unit: By, group: hardware,
        keep: [memory_type], about: Memory that the TensorRT-LLM runtime holds}
      # The timestamp in this family is left out: its unit differs between builds.
      nv_trt_llm_general_metrics: {type: gauge, as: counter, to: triton.trt_llm.iterations, unit: "{iteration}",
        select: {general_type: [iteration_counter]}, about: Steps that the engine has run}

  - needs: the TensorRT-LLM backend
    group: engine
    families:
      nv_trt_llm_inflight_batcher_metrics: {type: gauge, to: triton.trt_llm.inflight_batcher, unit: "1",
        labels: {inflight_batcher_specific_metric: figure}, since: 2.41.0,
        needs: the TensorRT-LLM backend with in-flight batching,
        about: "Counts of tokens and requests in the in-flight batcher's latest step"}
      nv_trt_llm_v1_metrics: {type: gauge, to: triton.trt_llm.static_batcher, unit: "1",
        labels: {v1_specific_metric: figure}, since: 2.41.0, needs: the TensorRT-LLM backend with static batching,
        about: "Counts of tokens and empty slots in the static batcher's latest step"}
      nv_trt_llm_disaggregated_serving_metrics:
        type: counter
        since: 2.52.0
        to: triton.trt_llm.kv_transfer.time
        select: {disaggregated_serving_type: [kv_cache_transfer_ms]}
        unit: s
        scale: 1e-3
        group: kv_transfer
        about: Time spent sending KV entries between prefill and decode workers
        also:
          - {to: triton.trt_llm.kv_transfer.requests, select: {disaggregated_serving_type: [request_count]},
            unit: "{request}", group: kv_transfer, about: Requests whose KV entries were sent between workers}
      nv_llm_input_token_len: {type: histogram, to: inference.request.input_tokens, since: 2.53.0,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: input}}]}
      nv_llm_output_token_len: {type: histogram, to: inference.request.output_tokens, since: 2.53.0,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: output}}]}

derived:
  gen_ai.server.time_per_output_token:
    - recent_gaps: {gaps: inference.inter_token_latency, requests: inference.request.output_tokens}
    - recent_gaps: {gaps: inference.inter_token_latency, requests: gen_ai.server.request.duration}
    # 24.08 has no histogram of finished requests.
    - recent_gaps: {gaps: inference.inter_token_latency, requests: gen_ai.server.time_to_first_token}

# TensorRT-LLM counts tokens only when a request ends.
stall:
  progress: [triton.trt_llm.iterations, triton.trt_llm.kv_cache.blocks]
