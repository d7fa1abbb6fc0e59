# NVIDIA Triton Inference Server. Its families are in the files beside this one.
format: 1
server: triton
title: Triton
# A model that is reloaded counts from 0 again, however often.
single_process: true

signs:
  - priority: 20
    families: [nv_inference_*, nv_model_*, nv_cache_*, nv_gpu_*, nv_cpu_*, nv_energy_consumption,
      nv_pinned_memory_*, nv_trt_llm_*, nv_llm_*]
  # The vLLM backend keeps vLLM's names but labels them as Triton does.
  - {families: ["vllm:*"], labels: [model, version], without_labels: [model_name], priority: 20}

# Each release is written SERVER_VERSION/CONTAINER_VERSION.
releases: [0.8.0/18.11, 0.9.0/18.12, 0.10.0/19.01, 0.11.0/19.02, 1.0.0/19.03, 1.1.0/19.04, 1.2.0/19.05,
  1.3.0/19.06, 1.4.0/19.07, 1.5.0/19.08, 1.6.0/19.09, 1.7.0/19.10, 1.8.0/19.11, 1.9.0/19.12, 1.10.0/20.01,
  1.11.0/20.02, 1.12.0/20.03, 1.13.0/20.05, 2.0.0/20.06, 2.1.0/20.07, 2.2.0/20.08, 2.3.0/20.09, 2.4.0/20.10,
  2.5.0/20.11, 2.6.0/20.12, 2.7.0/21.02, 2.8.0/21.03, 2.9.0/21.04, 2.10.0/21.05, 2.11.0/21.06, 2.12.0/21.07,
  2.13.0/21.08, 2.14.0/21.09, 2.15.0/21.10, 2.16.0/21.11, 2.17.0/21.12, 2.18.0/22.01, 2.19.0/22.02,
  2.20.0/22.03, 2.21.0/22.04, 2.22.0/22.05, 2.23.0/22.06, 2.24.0/22.07, 2.25.0/22.08, 2.26.0/22.09,
  2.27.0/22.10, 2.28.0/22.11, 2.29.0/22.12, 2.30.0/23.01, 2.31.0/23.02, 2.32.0/23.03, 2.33.0/23.04,
  2.34.0/23.05, 2.35.0/23.06, 2.36.0/23.07, 2.37.0/23.08, 2.38.0/23.09, 2.39.0/23.10, 2.40.0/23.11,
  2.41.0/23.12, 2.42.0/24.01, 2.43.0/24.02, 2.44.0/24.03, 2.45.0/24.04, 2.46.0/24.05, 2.47.0/24.06,
  2.48.0/24.07, 2.49.0/24.08, 2.50.0/24.09, 2.51.0/24.10, 2.52.0/24.11, 2.53.0/24.12, 2.54.0/25.01,
  2.55.0/25.02, 2.56.0/25.03, 2.57.0/25.04, 2.58.0/25.05, 2.59.0/25.06, 2.59.1/25.07, 2.60.0/25.08,
  2.61.0/25.09, 2.62.0/25.10, 2.63.0/25.11, 2.64.0/25.12, 2.65.0/26.01, 2.66.0/26.02, 2.67.0/26.03,
  2.68.0/26.04, 2.69.0/26.05, 2.70.0/26.06, 2.71.0/26.07, 2.72.0/26.08]

# A model's versions, GPUs and tags are added up. Models never are: an ensemble repeats its steps' requests.
model_labels: [model]
labels: {namespace: triton.namespace}
shares: [version, gpu_uuid, "_*", response_metric_type]
metrics_port: 8002
closed_port_advice: Triton serves metrics on port 8002 unless it was started with --allow-metrics=false.

notices:
  - text: No model has series yet. This Triton creates them at a model's first request.
    when: {empty: [nv_inference_request_success], lacks: [nv_inference_*, "vllm:*", nv_trt_llm_*]}
switches:
  - advice: No model has series yet. Load one; the model's state is in Triton's log and at /v2/repository/index.
    when: {lacks: [nv_inference_*, nv_model_*, "vllm:*", nv_trt_llm_*, nv_llm_*]}
  - advice: >-
      Triton's request counters stay at 0 and its durations are absent: start it without
      --metrics-config counter_latencies=false.
    when:
      has: [nv_inference_exec_count]
      lacks: [nv_inference_request_duration_us, nv_inference_queue_duration_us]
  - advice: >-
      If a model uses the vLLM backend of Triton, set the parameter REPORT_CUSTOM_METRICS to "true" ("yes"
      before 24.12) in its config.pbtxt, and disable_log_stats to false in its model.json.
    main: true
    possible: true
    when: {has: [nv_inference_*], lacks: ["vllm:*", nv_trt_llm_*]}

spans:
  events:
    span: InferRequest
    model: triton.model_name
    responses: [INFER_RESPONSE_COMPLETE, GRPC_SEND_START]
