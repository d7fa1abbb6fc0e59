# Google JetStream.
format: 1
server: jetstream
title: JetStream

prefixes: [jetstream_]
signs:
  - {families: [jetstream_*, kv_cache_utilization_perc, lora_request_info], priority: 10}
  - {families: [num_requests_waiting], labels: [id], priority: 10}

# Few builds were tagged, so most are named by the date of the commit that changed the metrics.
releases: [0.2.2/2024-05-20, 2024-06-12, 2024-06-24, 2024-07-22, 2024-08-05, 0.3/2024-08-07, 2025-01-08, 2025-04-14]

model_labels: [model_name]
# The host name, or else a random text for each process.
keep_if_several: [id]
closed_port_advice: JetStream opens no metrics port unless one is set (prometheus_port in MaxText).
switches:
  - {advice: "Give JetStream a metrics port (prometheus_port in MaxText) and scrape that port.", main: true}

sections:
  - group: requests
    families:
      num_requests_waiting: {type: gauge, prefixed: false, to: inference.requests.waiting, since: 2025-04-14}
      prefill_backlog_size:
        type: gauge
        to: inference.requests.waiting
        also:
          - {unit: "{request}", about: Requests queued for prefill}
      transfer_backlog_size: {type: gauge, shares: [idx], unit: "{request}", since: 2024-06-24,
        about: "Requests queued between prefill and decode; JetStream never updates it from 0"}
      generate_backlog_size: {type: gauge, shares: [idx], unit: "{request}", since: 2024-06-24,
        about: "Requests queued for a decode slot; JetStream never updates it from 0"}
      request_success_count_total: {type: counter, to: inference.requests.finished, since: 2024-08-05}
      slots_used_percentage: {type: gauge, to: inference.slots.utilization, labels: {idx: inference.engine.index},
        since: 2024-06-12}
      slots_available_percentage: {type: gauge, to: inference.slots.utilization, labels: {idx: inference.engine.index},
        scale: -1, offset: 1, removed: 2024-06-12, replaced_by: [slots_used_percentage]}
      # Despite its name, this is the share of slots again, as a percentage.
      kv_cache_utilization_perc: {type: gauge, prefixed: false, to: inference.slots.utilization, scale: 0.01,
        since: 2025-04-14}

  - since: 2024-08-05
    families:
      request_input_length: {type: histogram, to: inference.request.input_tokens,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: input}}]}
      request_output_length: {type: histogram, to: inference.request.output_tokens,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: output}}]}

  - group: latency
    since: "0.3"
    families:
      queue_duration: {type: histogram, to: inference.request.queue_time}
      # time_to_first_token is timed from the start of prefill, and time_per_request from its end.
      time_to_first_token: {type: histogram, to: inference.request.prefill_time}
      time_per_request: {type: histogram, to: inference.request.decode_time}
      time_per_output_token: {type: histogram, to: gen_ai.server.time_per_output_token,
        correction: infinity_for_no_tokens,
        bounds: {..: [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5]}}
      time_per_prefill_token: {type: histogram, unit: s, about: "A request's prefill time for each token of its prompt"}
      wait_time_per_request: {type: histogram, unit: s,
        about: "A request's time in neither prefill nor decode, counted from a start time that the client sends"}

  - group: engine
    families:
      server_startup_latency: {type: gauge, unit: s, merge: max, since: 2024-07-22,
        about: Time that the server took to start}
      model_load_time: {type: gauge, to: inference.model.load_time, since: 2025-01-08}
      lora_request_info: {type: gauge, prefixed: false, since: 2025-04-14,
        to: inference.lora.running_adapters, take: {label_items: running_lora_adapters},
        also: [{to: inference.lora.adapter_limit, take: {label_product: [max_lora]}}]}

derived:
  gen_ai.server.time_to_first_token:
    - sum: {of: [inference.request.queue_time, inference.request.prefill_time]}
  gen_ai.server.request.duration:
    - sum: {of: [inference.request.queue_time, inference.request.prefill_time, inference.request.decode_time]}
  inference.engine.stall_time: []

# Output tokens count only when a request ends. The value of lora_request_info is the time of the last decode step.
stall:
  progress: [inference.slots.utilization, {family: lora_request_info, prefixed: false}]
