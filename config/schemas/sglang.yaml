# SGLang, for the metrics that servers share. Its other families pass through as sglang.*.
format: 1
server: sglang
title: SGLang

prefixes: ["sglang:", "ray_sglang:"]
role_labels: [engine_type]
# Only these releases were examined, so a change may be older than the release given for it.
# 0.3 and 0.4 stand for the names in SGLang's documentation of November and December 2024.
releases: ["0.3", "0.4", 0.4.10, 0.5.4, 0.5.16, 0.5.23, 1.0.1]

model_labels: [model_name, name]
labels: {dp_rank: inference.engine.index}
# Ray's page holds every replica on its node.
keep_if_several: [engine_type, ReplicaId, WorkerId]
# Every rank of one engine sees the same requests.
copies: [tp_rank, pp_rank, moe_ep_rank]
replica_labels: [pid]
# In a counter or histogram, an empty priority is that of the requests without one.
shares: [priority, is_streaming, cache_source, Component, JobId, NodeAddress, SessionName, Version]
# Once SGLang is idle, num_running_reqs still shows the last batch's size for this long.
stall_grace: 30s
switches:
  - {advice: Start SGLang with --enable-metrics., main: true}

sections:
  - families:
      num_running_reqs: {type: gauge, to: inference.requests.running, totals: {priority: ""}, since: "0.4"}
      num_queue_reqs: {type: gauge, to: inference.requests.waiting, totals: {priority: ""}, since: "0.4"}
      token_usage: {type: gauge, to: inference.kv_cache.utilization, totals: {priority: ""}}

  # On prefill and decode workers, requests wait in these queues first.
  - optional: true
    since: 0.4.10
    families:
      num_decode_prealloc_queue_reqs: {type: gauge, to: inference.requests.waiting, adds: true,
        totals: {priority: ""}}
      num_decode_transfer_queue_reqs: {type: gauge, to: inference.requests.waiting, adds: true,
        totals: {priority: ""}}
      num_prefill_bootstrap_queue_reqs: {type: gauge, to: inference.requests.waiting, adds: true,
        totals: {priority: ""}, since: 0.5.16}
      num_prefill_prealloc_queue_reqs: {type: gauge, to: inference.requests.waiting, adds: true,
        totals: {priority: ""}, removed: 0.5.16, replaced_by: [num_prefill_bootstrap_queue_reqs]}

  # These appear with the first finished request.
  - with: [prompt_tokens_total, generation_tokens_total, e2e_request_latency_seconds]
    families:
      prompt_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: input}}
      generation_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: output}}
      num_requests_total: {type: counter, to: inference.requests.finished, since: 0.4.10}
      # A prefill worker records no first token, and an embedding model makes none.
      # Until 0.5.23, which also brought the TPOT family, a request that is not streamed was timed to its 50th token.
      time_to_first_token_seconds:
        type: histogram
        bounds: {1.0.1: [0.1, 0.2, 0.4, 0.6, 0.8, 1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400]}
        not_for: [prefill]
        after: [{more: generation_tokens_total, than: e2e_request_latency_seconds}]
        to: gen_ai.server.time_to_first_token
        select: {is_streaming: ["true", ""]}
        also:
          - {to: gen_ai.server.time_to_first_token, adds: true, select: {is_streaming: ["false"]},
            beside: [request_time_per_output_token_seconds], since: 0.5.23}
          - {to: sglang.time_to_first_output, select: {is_streaming: ["false"]},
            not_beside: [request_time_per_output_token_seconds], unit: s, group: latency,
            about: "Time to the 50th or last token of a request that is not streamed, before 0.5.23"}
      e2e_request_latency_seconds:
        type: histogram
        bounds: {1.0.1: [0.1, 0.2, 0.4, 0.6, 0.8, 1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400,
          600, 1200, 1800, 2400]}
        to: gen_ai.server.request.duration
        also: [{to: inference.requests.finished, take: count}]
      request_time_per_output_token_seconds: {type: histogram, to: gen_ai.server.time_per_output_token,
        since: 0.5.23, optional: true, bounds: {1.0.1: [0.002, 0.004, 0.006, 0.008, 0.01, 0.015, 0.02, 0.025, 0.03,
          0.035, 0.04, 0.06, 0.08, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 2, 4, 6, 8]}}
      # A request that is not streamed gives gaps only after its 50th token.
      inter_token_latency_seconds: {type: histogram, to: inference.inter_token_latency, since: 0.4.10,
        not_for: [prefill], after: [
          {more: generation_tokens_total, than: e2e_request_latency_seconds, select: {is_streaming: ["true"]}},
          {more: generation_tokens_total, than: e2e_request_latency_seconds, times: 50}]}
      # Despite its name, this has a value for each token.
      time_per_output_token_seconds: {type: histogram, to: inference.inter_token_latency, removed: 0.4.10,
        replaced_by: [inter_token_latency_seconds],
        after: [{more: generation_tokens_total, than: e2e_request_latency_seconds}]}

  - optional: true
    families:
      queue_time_seconds: {type: histogram, to: inference.request.queue_time, since: 0.5.4}
      prompt_tokens_histogram: {type: histogram, to: inference.request.input_tokens, since: 0.4.10}
      generation_tokens_histogram: {type: histogram, to: inference.request.output_tokens, since: 0.4.10}
      cached_tokens_total: {type: counter, to: inference.prefix_cache.hits, since: 0.4.10}
      num_retracted_requests_total: {type: counter, to: inference.preemptions, since: 0.5.23}
      max_total_num_tokens: {type: gauge, to: inference.kv_cache.capacity}
      page_size: {type: gauge, to: inference.kv_cache.block_size, since: 0.5.16}

  - removed: "0.4"
    families:
      num_requests_running: {type: gauge, to: inference.requests.running, replaced_by: [num_running_reqs]}
      num_requests_waiting: {type: gauge, to: inference.requests.waiting, replaced_by: [num_queue_reqs]}
      max_running_requests: {type: gauge, to: inference.requests.limit}
      request_prompt_tokens: {type: histogram, to: inference.request.input_tokens,
        replaced_by: [prompt_tokens_histogram]}
      request_generation_tokens: {type: histogram, to: inference.request.output_tokens,
        replaced_by: [generation_tokens_histogram]}
      waiting_request_latency_seconds: {type: histogram, to: inference.request.queue_time,
        replaced_by: [queue_time_seconds]}

derived:
  gen_ai.server.time_per_output_token:
    - recent_gaps: {gaps: inference.inter_token_latency, requests: inference.request.output_tokens}
    - recent_gaps: {gaps: inference.inter_token_latency, requests: gen_ai.server.request.duration}
  inference.engine.stall_time: []

# Tokens count only when a request ends, and for the model as a whole. This family moves at each engine's every step.
stall:
  progress: [{family: realtime_tokens_total}]
