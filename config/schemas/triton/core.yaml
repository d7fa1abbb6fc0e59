# What Triton exposes whatever its backends are.
format: 1
server: triton

sections:
  # A model's series exist while it is loaded. counter_latencies=false leaves these counters at 0.
  - group: requests
    with: [nv_inference_request_success, nv_inference_count, nv_inference_exec_count]
    families:
      nv_inference_request_success: {type: counter, to: inference.requests.finished,
        frozen_without: nv_inference_request_duration_us}
      nv_inference_request_failure: {type: counter, to: triton.request.failures, unit: "{request}", keep: [reason],
        frozen_without: nv_inference_request_duration_us,
        about: "Requests that failed; an error that a Python model sends as a response is not among them"}
      nv_inference_count: {type: counter, to: triton.inferences, unit: "{inference}",
        frozen_without: nv_inference_request_duration_us,
        about: "Inputs that the model processed; a request with a batch of 8 counts 8"}
      nv_inference_exec_count: {type: counter, to: triton.executions, unit: "{execution}",
        frozen_without: nv_inference_request_duration_us, about: Batches that the backend ran}
      # The vLLM backend takes each request at once, and queues it where Triton cannot see.
      nv_inference_pending_request_count:
        type: gauge
        since: 2.38.0
        to: inference.requests.waiting
        not_beside: ["vllm:*"]
        also:
          - {to: triton.pending_requests, beside: ["vllm:*"], unit: "{request}",
            about: "Requests in Triton's own queue, for a model whose backend has a hidden one"}
      nv_model_load_duration_secs: {type: gauge, to: inference.model.load_time, since: 2.52.0}
      nv_inference_load_ratio: {type: histogram, to: triton.load_ratio, unit: "1", removed: 2.0.0, optional: true,
        about: "How loaded a model was, as Triton 1 measured it"}

  - group: latency
    needs: --metrics-config counter_latencies=true (the default)
    with: [nv_inference_request_duration_us, nv_inference_queue_duration_us]
    families:
      nv_inference_request_duration_us: {type: counter, to: triton.request.time, unit: s, scale: 1e-6,
        about: "Time that successful requests took; for an asynchronous Python model, only until it accepted them"}
      nv_inference_queue_duration_us: {type: counter, to: triton.queue.time, unit: s, scale: 1e-6,
        about: "Time that successful requests spent in Triton's own queue"}
      nv_inference_compute_input_duration_us: {type: counter, to: triton.compute.input.time, unit: s, scale: 1e-6,
        since: 2.0.0, about: "Time that requests' batches spent on their input tensors"}
      nv_inference_compute_infer_duration_us: {type: counter, to: triton.compute.infer.time, unit: s, scale: 1e-6,
        since: 2.0.0, about: "Time that requests' batches spent in the model"}
      nv_inference_compute_output_duration_us: {type: counter, to: triton.compute.output.time, unit: s, scale: 1e-6,
        since: 2.0.0, about: "Time that requests' batches spent on their output tensors"}
      nv_inference_compute_duration_us: {type: counter, to: triton.compute.time, unit: s, scale: 1e-6, removed: 2.0.0,
        replaced_by: [nv_inference_compute_input_duration_us, nv_inference_compute_infer_duration_us,
          nv_inference_compute_output_duration_us],
        about: "Time that requests spent in the backend, before Triton 2 split it in three"}

  - needs: --metrics-config histogram_latencies=true
    families:
      nv_inference_first_response_histogram_ms: {type: histogram, to: gen_ai.server.time_to_first_token,
        scale: 1e-3, since: 2.52.0, bounds: {..: [100, 500, 2000, 5000]},
        also: [{to: triton.first_response_time, scale: 1e-3, unit: s, group: latency,
          about: "Time to a request's first response, which for a classifier is its whole answer"}]}

  # Quantiles cover about the last minute and cannot be added, so a model's value is the maximum over its series.
  - group: latency
    since: 2.33.0
    needs: --metrics-config summary_latencies=true (which can slow the server)
    families:
      nv_inference_request_summary_us: {type: summary, to: triton.request.time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: Recent quantiles of the time that a request took,
        also: [{to: inference.requests.finished, take: count}]}
      nv_inference_queue_summary_us: {type: summary, to: triton.queue.time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: "Recent quantiles of a request's time in Triton's own queue"}
      nv_inference_compute_input_summary_us: {type: summary, to: triton.compute.input.time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: Recent quantiles of the time spent on input tensors}
      nv_inference_compute_infer_summary_us: {type: summary, to: triton.compute.infer.time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: "Recent quantiles of the model's own compute time"}
      nv_inference_compute_output_summary_us: {type: summary, to: triton.compute.output.time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: Recent quantiles of the time spent on output tensors}

  - group: cache
    since: 2.33.0
    needs: a model with response_cache, and --metrics-config summary_latencies=true (which can slow the server)
    families:
      nv_cache_hit_summary_per_model: {type: summary, to: triton.response_cache.hit_time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: Recent quantiles of the time that a response cache hit took}
      nv_cache_miss_summary_per_model: {type: summary, to: triton.response_cache.miss_time.quantiles, take: quantiles,
        unit: s, scale: 1e-6, merge: max, about: Recent quantiles of the time that a response cache miss took}

  - group: cache
    needs: --cache-config, and a model with response_cache
    families:
      nv_cache_num_hits_per_model: {type: counter, to: triton.response_cache.hits, unit: "{request}", since: 2.19.0,
        about: Requests whose whole response was cached}
      nv_cache_num_misses_per_model: {type: counter, to: triton.response_cache.misses, unit: "{request}",
        since: 2.20.0, about: Requests whose response was not cached}
      nv_cache_hit_duration_per_model: {type: counter, to: triton.response_cache.hit_time, unit: s, scale: 1e-6,
        since: 2.32.0, about: Time spent fetching cached responses}
      nv_cache_miss_duration_per_model: {type: counter, to: triton.response_cache.miss_time, unit: s, scale: 1e-6,
        since: 2.32.0, about: Time spent searching for uncached responses and then storing them}
      nv_cache_hit_lookup_duration_per_model: {type: counter, to: triton.response_cache.hit_time, scale: 1e-6,
        since: 2.19.0, removed: 2.32.0, replaced_by: [nv_cache_hit_duration_per_model]}
      nv_cache_miss_lookup_duration_per_model: {type: counter, to: triton.response_cache.miss_time, scale: 1e-6,
        attributes: {step: lookup}, since: 2.20.0, removed: 2.32.0, replaced_by: [nv_cache_miss_duration_per_model]}
      nv_cache_miss_insertion_duration_per_model: {type: counter, to: triton.response_cache.miss_time, scale: 1e-6,
        attributes: {step: insertion}, since: 2.20.0, removed: 2.32.0, replaced_by: [nv_cache_miss_duration_per_model]}

  # Triton declares these as gauges, but they are counters.
  - group: cache
    since: 2.19.0
    needs: --cache-config local,size=N
    without_stats: true
    families:
      nv_cache_util: {type: gauge, to: triton.local_cache.utilization, unit: "1", merge: mean,
        about: Fraction of the local response cache in use}
      nv_cache_num_entries: {type: gauge, to: triton.local_cache.entries, unit: "{entry}",
        about: Responses in the local cache}
      nv_cache_num_lookups: {type: gauge, as: counter, to: triton.local_cache.lookups, unit: "{lookup}",
        about: "Searches of the local response cache, for all models"}
      nv_cache_num_hits: {type: gauge, as: counter, to: triton.local_cache.hits, unit: "{lookup}",
        about: Searches of the local response cache that succeeded}
      nv_cache_num_misses: {type: gauge, as: counter, to: triton.local_cache.misses, unit: "{lookup}",
        about: Searches of the local response cache that found nothing}
      nv_cache_num_evictions: {type: gauge, as: counter, to: triton.local_cache.evictions, unit: "{entry}",
        about: Responses removed from the local cache to make room}
      nv_cache_lookup_duration: {type: gauge, as: counter, to: triton.local_cache.lookup_time, unit: s, scale: 1e-6,
        about: Time spent searching the local response cache}
      nv_cache_insertion_duration: {type: gauge, as: counter, to: triton.local_cache.insertion_time, unit: s,
        scale: 1e-6, since: 2.20.0, about: Time spent adding to the local response cache}

  - group: hardware
    needs: a GPU with DCGM, and --allow-gpu-metrics=true (the default)
    without_stats: true
    families:
      nv_gpu_utilization: {type: gauge, to: hw.gpu.utilization, labels: {gpu_uuid: hw.id}}
      nv_gpu_memory_total_bytes: {type: gauge, to: hw.gpu.memory.limit, labels: {gpu_uuid: hw.id}, since: 0.9.0}
      nv_gpu_memory_used_bytes: {type: gauge, to: hw.gpu.memory.usage, labels: {gpu_uuid: hw.id}, since: 0.9.0}
      nv_gpu_power_usage: {type: gauge, to: hw.power, labels: {gpu_uuid: hw.id}, attributes: {hw.type: gpu}}
      nv_energy_consumption: {type: counter, to: hw.energy, labels: {gpu_uuid: hw.id}, attributes: {hw.type: gpu}}
      nv_gpu_power_limit: {type: gauge, to: triton.gpu.power_limit, unit: W, labels: {gpu_uuid: hw.id},
        about: The most power that the GPU is allowed}

  - group: hardware
    since: 2.26.0
    needs: Linux, and --allow-cpu-metrics=true (the default)
    with: [nv_cpu_*]
    without_stats: true
    families:
      nv_cpu_utilization: {type: gauge, to: triton.host.cpu.utilization, unit: "1", merge: mean,
        about: "Fraction of the machine's CPU time in use, inside the container or not"}
      nv_cpu_memory_total_bytes: {type: gauge, to: triton.host.memory.limit, unit: By,
        about: Memory that the machine has}
      nv_cpu_memory_used_bytes: {type: gauge, to: triton.host.memory.usage, unit: By,
        about: "The machine's memory in use, by any process"}

  - group: hardware
    since: 2.42.0
    with: [nv_pinned_memory_*, nv_cpu_*]
    without_stats: true
    families:
      nv_pinned_memory_pool_total_bytes: {type: gauge, to: triton.pinned_memory.limit, unit: By,
        about: Memory reserved for the pinned pool}
      nv_pinned_memory_pool_used_bytes: {type: gauge, to: triton.pinned_memory.usage, unit: By,
        about: Memory of the pinned pool in use}

metrics:
  triton.request.duration: {type: histogram, unit: s, group: latency,
    about: "Triton's time for a request, estimated from each interval's mean; tails are understated at high rates"}

derived:
  triton.request.duration:
    - mean: {time: triton.request.time, count: inference.requests.finished, quantiles: triton.request.time.quantiles}
  gen_ai.server.request.duration:
    - mean: {time: triton.request.time, count: inference.requests.finished, quantiles: triton.request.time.quantiles,
        synchronous_only: true}
  inference.engine.stall_time: []

stall:
  pending: [triton.pending_requests]

clues:
  - {family: nv_inference_request_failure, labels: {reason: 2.48.0}}
