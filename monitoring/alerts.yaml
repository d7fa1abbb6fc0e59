# Rules for Prometheus and vmalert. docs/dashboards.md says what each means and which thresholds to tune.
#
# Pushed series get no staleness marker, so a pod that has gone would keep its last value for five minutes.
# Each gauge is therefore read through a window of one minute.
groups:
  - name: model-servers
    rules:
      - alert: InferenceEngineStalled
        expr: last_over_time(inference_engine_stall_time_seconds[1m]) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.gen_ai_request_model }} has had work but made no progress for {{ $value | humanizeDuration }}"
          description: The server may still pass its health check. Read its log, then restart it.

      - alert: InferenceKVCacheFull
        expr: avg_over_time(inference_kv_cache_utilization_ratio[1m]) > 0.95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The KV cache of {{ $labels.gen_ai_request_model }} is {{ $value | humanizePercentage }} full"
          description: Requests will queue or be preempted. Add replicas, or admit fewer or shorter requests.

      - alert: InferenceQueueGrowing
        expr: last_over_time(inference_requests_waiting[1m]) > 10 and deriv(inference_requests_waiting[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests wait for {{ $labels.gen_ai_request_model }}, and the queue is growing"
          description: Requests arrive faster than they finish. Add replicas or shed load.

      # The objective: 95% of requests get their first token within 2 s.
      - alert: InferenceTTFTObjectiveMissed
        expr: >-
          histogram_quantile(0.95, sum by (job, service_name, gen_ai_request_model, le)
          (rate(gen_ai_server_time_to_first_token_seconds_bucket[5m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p95 time to first token of {{ $labels.gen_ai_request_model }} is {{ $value | humanizeDuration }}"
          description: If queue time is most of it, add replicas. If not, look at the length of the prompts.

  - name: infertap
    rules:
      # A server answers no scrapes while it loads its model, so `for` must outlast that.
      - alert: InfertapTargetDown
        expr: max_over_time(infertap_target_up[1m]) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "infertap cannot scrape {{ $labels.server_address }}:{{ $labels.server_port }}"
          description: infertap's log gives the cause.

      - alert: InfertapSchemaCoverageLost
        expr: min_over_time(infertap_schema_families{state="missing"}[1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server_address }}:{{ $labels.server_port }} lacks {{ $value }} families that its schema expects"
          description: An upgrade may have renamed them. `infertap doctor` lists them.

      - alert: InfertapExportBacklog
        expr: >-
          last_over_time(infertap_export_queue_age_seconds[1m]) > 30
          or last_over_time(infertap_export_backlog_duration_seconds[1m]) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Exporter {{ $labels.exporter }} has held data for {{ $value | humanizeDuration }}"
          description: The backend is down, slow or throttling. Totals are kept, and time resolution goes once the queue is full.

      - alert: InfertapSettingsInvalid
        expr: max_over_time(infertap_config_valid[1m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: infertap has refused its settings
          description: It is idle, or still on its previous settings. Its log names each mistake.
