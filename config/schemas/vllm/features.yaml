# vLLM's families that need a flag or a kind of model.
format: 1
server: vllm

sections:
  - needs: --speculative-config
    group: speculation
    since: 0.8.5
    families:
      spec_decode_num_drafts_total: {type: counter, unit: "{draft}", in: [V1, Rust],
        about: Times that the draft model proposed tokens}
      spec_decode_num_draft_tokens_total: {type: counter, unit: "{token}", since: 0.5.3,
        in: [V0 ..0.10.0, V1 0.8.3, Rust], about: Tokens that the draft model proposed}
      spec_decode_num_accepted_tokens_total: {type: counter, unit: "{token}", since: 0.5.3,
        in: [V0 ..0.10.0, V1 0.8.3, Rust], about: Proposed tokens that the main model accepted}
      spec_decode_num_accepted_tokens_per_pos_total: {type: counter, unit: "{token}", keep: [position],
        in: [V1, Rust], about: "Accepted tokens, by their position in the draft"}
      spec_decode_num_verified_tokens_total: {type: counter, unit: "{token}", since: 0.35.0,
        about: Proposed tokens that were put to the main model}
      spec_decode_num_verified_tokens_per_pos_total: {type: counter, unit: "{token}", keep: [position], since: 0.35.0,
        about: "Tokens put to the main model, by their position in the draft"}

  - needs: --speculative-config
    group: speculation
    since: 0.5.3
    removed: 0.10.0
    in: [V0]
    families:
      spec_decode_num_emitted_tokens_total: {type: counter, unit: "{token}",
        about: "Tokens that speculation yielded, bonus tokens included"}
      spec_decode_draft_acceptance_rate: {type: gauge, unit: "1", merge: mean,
        about: Fraction of the proposed tokens that were accepted}
      spec_decode_efficiency: {type: gauge, unit: "1", merge: mean,
        about: Tokens yielded as a fraction of what perfect drafts would yield}

  - needs: --enable-lora
    group: engine
    families:
      # A series for each set of adapters ever seen; its value is the time when that set was current.
      lora_requests_info:
        type: gauge
        since: 0.6.4
        in: [V0, V1 0.8.0, Rust 0.24.0]
        to: inference.lora.running_adapters
        take: {label_items: running_lora_adapters}
        also:
          - {to: inference.lora.adapter_limit, take: {label_product: [max_lora]}}
          - {to: vllm.lora.waiting_adapters, take: {label_items: waiting_lora_adapters}, unit: "{adapter}",
            merge: newest, about: LoRA adapters that queued requests need}

  - needs: --collect-detailed-traces
    group: latency
    since: 0.6.4
    deprecated: 0.8.0
    hidden: 0.8.3
    removed: 0.9.1
    in: [V0]
    families:
      model_forward_time_milliseconds: {type: histogram, unit: s,
        replaced_by: [request_prefill_time_seconds, request_decode_time_seconds, request_inference_time_seconds],
        to: vllm.model_forward_time_seconds, scale: 1e-3,
        about: "A request's total time in the model's forward passes"}
      model_execute_time_milliseconds: {type: histogram, unit: s,
        replaced_by: [request_prefill_time_seconds, request_decode_time_seconds, request_inference_time_seconds],
        to: vllm.model_execute_time_seconds, scale: 1e-3,
        about: "A request's total time in the workers, sampling included"}

  - needs: --kv-cache-metrics
    group: latency
    since: 0.12.0
    families:
      kv_block_lifetime_seconds: {type: histogram, unit: s, about: How long a sampled KV block lived}
      kv_block_idle_before_evict_seconds: {type: histogram, unit: s,
        about: How long a sampled KV block went unused before it was evicted}
      kv_block_reuse_gap_seconds: {type: histogram, unit: s, about: Time between two uses of a sampled KV block}

  - needs: VLLM_COMPUTE_NANS_IN_LOGITS=1
    group: requests
    families:
      corrupted_requests_total: {type: counter, unit: "{request}", since: 0.11.1, in: [V1, Rust 0.32.0],
        about: Requests whose logits held a NaN}

  - needs: a watermark configuration
    group: requests
    families:
      watermark_requests_total: {type: counter, unit: "{request}", keep: [status], since: 0.32.0,
        in: [V1, Rust 0.34.0], about: "Requests that finished, by whether they were watermarked"}

  - needs: --tool-call-parser
    group: requests
    without_stats: true
    per_engine: false
    families:
      tool_call_parser_invocations_total: {type: counter, unit: "{call}", keep: [mode, outcome, request_type],
        since: 0.24.0, in: [V1], about: Calls of the tool-call parser; a stream makes one for each chunk}

  - needs: a model that serves the realtime API
    group: requests
    since: 0.18.0
    in: [V1]
    without_stats: true
    per_engine: false
    families:
      websocket_connections_active: {type: gauge, unit: "{connection}",
        about: Realtime WebSocket connections that are open}
      websocket_connections_total: {type: counter, unit: "{connection}",
        about: Realtime WebSocket connections accepted}
      websocket_connection_duration_seconds: {type: histogram, unit: s, group: latency,
        about: Lifetime of a realtime WebSocket connection}

  - needs: a diffusion model
    group: tokens
    since: 0.24.0
    in: [V1]
    families:
      diffusion_num_denoising_steps_total: {type: counter, unit: "{step}", about: Denoising steps that the model ran}
      diffusion_num_canvas_positions_total: {type: counter, unit: "{position}",
        about: Canvas positions that denoising covered}
      diffusion_num_committed_tokens_total: {type: counter, unit: "{token}", about: Tokens that denoising settled on}

  - needs: VLLM_SERVER_DEV_MODE=1
    group: engine
    since: 0.32.0
    without_stats: true
    per_engine: false
    families:
      sleep_mode_operation_duration_seconds: {type: histogram, unit: s, keep: [operation], group: latency,
        about: Time taken to put the engine to sleep or to wake it}
      sleep_mode_operations_in_flight: {type: gauge, unit: "{operation}", keep: [operation],
        about: Unfinished calls to put the engine to sleep or to wake it}
      rl_weight_update_operation_duration_seconds: {type: histogram, unit: s, keep: [operation], group: latency,
        about: Time that one step of updating the weights took}
      rl_weight_update_operations_in_flight: {type: gauge, unit: "{operation}", keep: [operation],
        about: Unfinished steps of updating the weights}
