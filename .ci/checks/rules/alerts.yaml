# What takes the alerts minutes or hours. Series have one sample a minute, and the labels that Prometheus 3 gives to
# pushed metrics. Rules run more often than samples come, so a window that is too short would start its wait again.
rule_files: [../../../monitoring/alerts.yaml]
evaluation_interval: 25s

tests:
  - name: a healthy service, with clients' errors, a restart and a pod that leaves
    interval: 1m
    input_series:
      - {series: 'inference_requests_handled_total{job="chat", instance="a"}', values: 0+1000x40 0+1000x40}
      - {series: 'inference_requests_failed_total{job="chat", instance="a", error_type="invalid"}', values: 0+300x40 0+300x40}
      - {series: 'inference_requests_failed_total{job="chat", instance="a", error_type="server"}', values: 0+40x40 0+40x40}
      - {series: 'inference_requests_failed_total{job="chat", instance="a", error_type="aborted"}', values: 0+150x40 0+150x40}
      - {series: &judged 'inference_slo_judged_total{job="chat", gen_ai_request_model="m", inference_slo_name="fast", inference_slo_criterion="all"}', values: 0+1000x40 0+1000x40}
      - {series: &met 'inference_slo_met_total{job="chat", gen_ai_request_model="m", inference_slo_name="fast", inference_slo_criterion="all"}', values: 0+992x40 0+992x40}
      - {series: &target 'inference_slo_target_ratio{job="chat", gen_ai_request_model="m", inference_slo_name="fast"}', values: 0.99x81}
      - {series: 'inference_engine_saturated_time_seconds_total{job="chat", instance="a"}', values: 0+50x80}
      - {series: 'gen_ai_server_time_to_first_token_seconds_count{job="chat", instance="a"}', values: 0+100x80}
      - {series: 'gen_ai_server_time_to_first_token_seconds_sum{job="chat", instance="a"}', values: 0+2x80}
      # Ten times as slow as the first, but still quick.
      - {series: 'gen_ai_server_time_to_first_token_seconds_count{job="chat", instance="b"}', values: 0+100x80}
      - {series: 'gen_ai_server_time_to_first_token_seconds_sum{job="chat", instance="b"}', values: 0+20x80}
      # Its last readings are pushed as it goes, and no staleness marker follows.
      - {series: 'inference_kv_cache_utilization_ratio{job="chat", instance="c"}', values: 0.5x10 1x2}
      - {series: 'infertap_target_up{job="infertap", instance="c"}', values: 0x8 1x4 0}
    promql_expr_test:
      - {expr: &ever_fired 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1d]))', eval_time: 80m}

  - name: a share of a few requests is no alert
    interval: 1m
    input_series:
      - {series: 'inference_requests_handled_total{job="chat", instance="a"}', values: 0+2x9 18x20}
      - {series: 'inference_requests_failed_total{job="chat", instance="a", error_type="server"}', values: 0+1x9 9x20}
      - {series: *judged, values: 0+1x9 9x20}
      - {series: *met, values: 0x30}
      - {series: *target, values: 0.99x30}
    promql_expr_test:
      - {expr: *ever_fired, eval_time: 30m}

  # Added up over the models, it would read 4%.
  - name: the last step of an ensemble fails 6% of the requests
    interval: 1m
    input_series:
      - {series: 'inference_requests_handled_total{job="t", gen_ai_provider_name="triton", gen_ai_request_model="ensemble"}', values: 0+100x15}
      - {series: 'inference_requests_handled_total{job="t", gen_ai_provider_name="triton", gen_ai_request_model="first"}', values: 0+100x15}
      - {series: 'inference_requests_handled_total{job="t", gen_ai_provider_name="triton", gen_ai_request_model="last"}', values: 0+100x15}
      - {series: 'inference_requests_failed_total{job="t", gen_ai_provider_name="triton", gen_ai_request_model="ensemble", error_type="server"}', values: 0+6x15}
      - {series: 'inference_requests_failed_total{job="t", gen_ai_provider_name="triton", gen_ai_request_model="last", error_type="server"}', values: 0+6x15}
    alert_rule_test:
      - alertname: InferenceErrorRateHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: t}
            exp_annotations:
              summary: t fails or rejects 6% of its calls
              description: "Rejections mean overload: add replicas. For server errors, read the log of the replica that has them."

  - name: a server with its stats off is not said to have renamed its families
    interval: 1m
    input_series:
      - {series: infertap_target_stats_enabled, values: 0x20}
      - {series: 'infertap_schema_families{state="missing"}', values: 19x20}
    promql_expr_test:
      - {expr: *ever_fired, eval_time: 20m, exp_samples: [{labels: '{alertname="InfertapStatsOff"}', value: 1}]}

  - name: every other alert outlasts its wait
    interval: 1m
    input_series:
      - {series: 'inference_requests_handled_total{job="chat", instance="a"}', values: 0+100x20}
      - {series: 'inference_requests_failed_total{job="chat", instance="a", error_type="aborted"}', values: 0+25x20}
      - {series: 'inference_engine_saturated_time_seconds_total{job="chat", instance="a"}', values: 0+58x20}
      - {series: 'inference_engine_stall_time_seconds{job="chat", instance="a"}', values: 0+60x20}
      - {series: 'inference_kv_cache_utilization_ratio{job="chat", instance="a"}', values: 0.99x20}
      - {series: 'inference_requests_waiting{job="chat", instance="a"}', values: 0+5x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{job="chat", instance="a", le="15"}', values: 0x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_bucket{job="chat", instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_count{job="chat", instance="a"}', values: 0+100x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_sum{job="chat", instance="a"}', values: 0+1600x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_count{job="chat", instance="b"}', values: 0+100x20}
      - {series: 'gen_ai_server_time_to_first_token_seconds_sum{job="chat", instance="b"}', values: 0+10x20}
      - {series: 'infertap_target_up{instance="chat-5d8f-x2-0123456789ab", server_address="127.0.0.1", server_port="8000"}', values: 0x20}
      - {series: 'infertap_target_stats_enabled{server_port="8001"}', values: 0x20}
      - {series: 'infertap_schema_families{state="missing"}', values: 1x20}
      # A backlog that is thinned stays young.
      - {series: infertap_export_queue_age_seconds, values: 5x20}
      - {series: infertap_export_backlog_duration_seconds, values: 0+60x20}
      - {series: infertap_config_valid, values: 0x20}
    promql_expr_test:
      - expr: *ever_fired
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="InferenceAbortRateHigh"}', value: 1}
          - {labels: '{alertname="InferenceEngineStalled"}', value: 1}
          - {labels: '{alertname="InferenceKVCacheFull"}', value: 1}
          - {labels: '{alertname="InferenceQueueGrowing"}', value: 1}
          - {labels: '{alertname="InferenceReplicaSlow"}', value: 1}
          - {labels: '{alertname="InferenceSaturated"}', value: 1}
          - {labels: '{alertname="InferenceTTFTObjectiveMissed"}', value: 1}
          - {labels: '{alertname="InfertapExportBacklog"}', value: 1}
          - {labels: '{alertname="InfertapSchemaCoverageLost"}', value: 1}
          - {labels: '{alertname="InfertapSettingsInvalid"}', value: 1}
          - {labels: '{alertname="InfertapStatsOff"}', value: 1}
          - {labels: '{alertname="InfertapTargetDown"}', value: 1}
    alert_rule_test:
      - alertname: InfertapTargetDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: chat-5d8f-x2-0123456789ab, server_address: 127.0.0.1, server_port: "8000"}
            exp_annotations:
              summary: infertap on chat-5d8f-x2 cannot scrape 127.0.0.1:8000
              description: infertap's log gives the cause.
