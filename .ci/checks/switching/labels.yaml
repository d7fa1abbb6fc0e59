# For `promtool test rules`: what the recorded servers do not show. The check puts it beside the rules.
rule_files: [all.yaml]
tests:
  - name: instance is the server's, so far as each backend tells it
    input_series:
      - series: 'inference_requests_waiting{gen_ai_provider_name="vllm", way="scraped in the pod",
          instance="10.0.0.7:9464", service_instance_id="a", server_address="127.0.0.1", server_port="8000"}'
        values: "1"
      - series: 'inference_requests_waiting{gen_ai_provider_name="vllm", way="scraped on the node",
          instance="10.0.0.1:9464", service_instance_id="b", server_address="10.0.0.8", server_port="8000"}'
        values: "2"
      - series: 'inference_requests_waiting{gen_ai_provider_name="vllm", way="pushed to Prometheus", instance="c"}'
        values: "3"
      - series: 'inference_requests_waiting{gen_ai_provider_name="vllm", way="pushed to VictoriaMetrics",
          service_instance_id="d", server_address="localhost", server_port="8000"}'
        values: "4"
      - series: 'inference_requests_waiting{gen_ai_provider_name="vllm", way="relabelled",
          instance="my-pod", service_instance_id="e", server_address="127.0.0.1", server_port="8000"}'
        values: "5"
      - series: 'inference_requests_waiting{gen_ai_provider_name="sglang", instance="f"}'
        values: "6"
    promql_expr_test:
      - expr: sum by (instance) (vllm:num_requests_waiting)
        exp_samples:
          - {labels: '{instance="10.0.0.7:8000"}', value: 1}
          - {labels: '{instance="10.0.0.8:8000"}', value: 2}
          - {labels: '{instance="c"}', value: 3}
          - {labels: '{instance="d"}', value: 4}
          - {labels: '{instance="my-pod"}', value: 5}

  - name: a histogram gets its unit back, and a selected series its label
    input_series:
      - {series: 'triton_first_response_time_seconds_bucket{gen_ai_provider_name="triton", le="0.1"}', values: "1"}
      - {series: 'triton_first_response_time_seconds_bucket{gen_ai_provider_name="triton", le="2"}', values: "2"}
      - {series: 'triton_first_response_time_seconds_bucket{gen_ai_provider_name="triton", le="5.0"}', values: "3"}
      - {series: 'triton_first_response_time_seconds_sum{gen_ai_provider_name="triton"}', values: "4"}
      - {series: 'inference_requests_limit{gen_ai_provider_name="triton", gen_ai_request_model="m"}', values: "64"}
    promql_expr_test:
      - expr: sum by (le) (nv_inference_first_response_histogram_ms_bucket)
        exp_samples:
          - {labels: '{le="100.0"}', value: 1}
          - {labels: '{le="2000.0"}', value: 2}
          - {labels: '{le="5000.0"}', value: 3}
      - expr: sum(nv_inference_first_response_histogram_ms_sum)
        exp_samples: [{labels: "{}", value: 4000}]
      - expr: nv_trt_llm_request_metrics
        exp_samples: [{labels: 'nv_trt_llm_request_metrics{model="m", request_type="max"}', value: 64}]
