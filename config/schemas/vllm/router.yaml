# The router of vLLM's production stack. It gives its view of each engine under vLLM's names, so nothing is mapped.
format: 1
server: vllm_router
title: vLLM's production-stack router

signs:
  - {families: ["vllm:current_qps", "vllm:healthy_pods_total"], priority: 15, role: frontend}
  - families: ["vllm:num_requests_running", "vllm:num_requests_waiting"]
    labels: [server]
    without_labels: [model_name]
    priority: 15
    role: frontend

model_labels: [model]
notices:
  - text: >-
      This is a router. Its figures repeat those of the engines behind it, so with server: auto they get
      no shared names. Scrape each engine.
