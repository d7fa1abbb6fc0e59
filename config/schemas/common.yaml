# The metrics that servers share. The format is described in docs/schemas.md.
format: 1

runtime: [python_*, process_*, http_*]

metrics:
  gen_ai.server.time_to_first_token: {type: histogram, unit: s, group: latency,
    about: "Time from a request's arrival to its first token, queueing included"}
  gen_ai.server.time_per_output_token: {type: histogram, unit: s, group: latency,
    about: "A request's decode time over its output tokens after the first; one value a request"}
  gen_ai.server.request.duration: {type: histogram, unit: s, group: latency,
    about: "Time from a request's arrival to its last token"}
  inference.inter_token_latency: {type: histogram, unit: s, group: latency,
    about: Time between two outputs of one request; one value a gap}
  inference.request.queue_time: {type: histogram, unit: s, group: latency,
    about: Time that a request spent queued}
  inference.request.prefill_time: {type: histogram, unit: s, group: latency,
    about: "Time from the start of a request's prefill to its first token"}
  inference.request.decode_time: {type: histogram, unit: s, group: latency,
    about: Time that a request spent decoding after its first token}

  inference.tokens: {type: counter, unit: "{token}", group: tokens, about: Tokens read and generated}
  inference.request.input_tokens: {type: histogram, unit: "{token}", group: tokens,
    about: "Tokens in a request's prompt"}
  inference.request.output_tokens: {type: histogram, unit: "{token}", group: tokens,
    about: Tokens generated for a request}

  inference.requests.finished: {type: counter, unit: "{request}", group: requests,
    about: Requests that the server counts as finished}
  inference.requests.running: {type: gauge, unit: "{request}", group: requests,
    about: Requests that the engine is working on}
  inference.requests.waiting: {type: gauge, unit: "{request}", group: requests,
    about: Requests that are queued}
  inference.requests.limit: {type: gauge, unit: "{request}", group: requests,
    about: How many requests the engine may work on at once}
  inference.preemptions: {type: counter, unit: "{preemption}", group: requests,
    about: Running requests that were put back in the queue to free memory}
  inference.slots.utilization: {type: gauge, unit: "1", group: requests, merge: mean,
    about: "Fraction of the decode slots in use; says nothing about memory"}
  inference.request.choices: {type: histogram, unit: "{sequence}", group: requests,
    about: "Completions that a request asked for (its n parameter)"}
  inference.request.candidates: {type: histogram, unit: "{sequence}", group: requests,
    about: "Sequences that a request asked to choose from (its best_of parameter)"}
  inference.engine.stall_time: {type: gauge, unit: s, group: requests, merge: max,
    about: How long work has been pending with no progress}
  inference.engine.busy_time: {type: counter, unit: s, group: requests, about: Time with requests running}
  inference.engine.saturated_time: {type: counter, unit: s, group: requests, about: Time with requests waiting}
  inference.requests.waiting_peak: {type: gauge, unit: "{request}", group: requests, merge: max,
    about: The most requests that a scrape found queued since the last export}

  inference.kv_cache.utilization: {type: gauge, unit: "1", group: cache, merge: mean,
    about: Fraction of the KV cache in use}
  inference.kv_cache.utilization_peak: {type: gauge, unit: "1", group: cache, merge: max,
    about: The greatest fraction of the KV cache that a scrape found in use since the last export}
  inference.kv_cache.capacity: {type: gauge, unit: "{token}", group: cache,
    about: Tokens that fit in the KV cache}
  inference.kv_cache.block_size: {type: gauge, unit: "{token}", group: cache, merge: max,
    about: Tokens in one block of the KV cache}
  inference.prefix_cache.queries: {type: counter, unit: "{token}", group: cache,
    about: Prompt tokens that the prefix cache was asked for}
  inference.prefix_cache.hits: {type: counter, unit: "{token}", group: cache,
    about: Prompt tokens that the prefix cache supplied}

  inference.model.load_time: {type: gauge, unit: s, group: engine, merge: max,
    about: Time that loading the model took}
  inference.lora.running_adapters: {type: gauge, unit: "{adapter}", group: engine, merge: newest,
    about: LoRA adapters that running requests use}
  inference.lora.adapter_limit: {type: gauge, unit: "{adapter}", group: engine, merge: newest,
    about: How many LoRA adapters one batch may use}

  hw.gpu.utilization: {type: gauge, unit: "1", group: hardware, merge: mean,
    about: Fraction of the time that the GPU was working}
  hw.gpu.memory.limit: {type: gauge, unit: By, group: hardware, about: Memory that the GPU has}
  hw.gpu.memory.usage: {type: gauge, unit: By, group: hardware, about: "GPU memory in use, by any process"}
  hw.power: {type: gauge, unit: W, group: hardware, about: Power that the device is drawing}
  hw.energy: {type: counter, unit: J, group: hardware, about: Energy that the device has used}
