# The budget's alerts over hours, for a target of 99%.
rule_files: [../../../monitoring/alerts.yaml]
evaluation_interval: 4m

tests:
  - name: three minutes in which every request misses, after six good hours
    interval: 1m
    input_series:
      - {series: &judged 'inference_slo_judged_total{job="chat", gen_ai_request_model="m", inference_slo_name="fast", inference_slo_criterion="all"}', values: 0+100x440}
      - {series: &met 'inference_slo_met_total{job="chat", gen_ai_request_model="m", inference_slo_name="fast", inference_slo_criterion="all"}', values: 0+100x360 36000x2 36100+100x76}
      - {series: &target 'inference_slo_target_ratio{job="chat", gen_ai_request_model="m", inference_slo_name="fast"}', values: 0.99x440}
    promql_expr_test:
      - {expr: &ever_fired 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1d]))', eval_time: 440m}

  # The last hour passes 14.4% after 44 minutes.
  - name: an hour in which a fifth miss, after six good hours
    interval: 1m
    input_series:
      - {series: *judged, values: 0+100x430}
      - {series: *met, values: 0+100x360 36080+80x59 40900+100x9}
      - {series: *target, values: 0.99x430}
    alert_rule_test:
      - {alertname: InferenceBudgetBurnFast, eval_time: 403m}
      - alertname: InferenceBudgetBurnFast
        eval_time: 420m
        exp_alerts:
          - exp_labels: {severity: critical, job: chat, gen_ai_request_model: m, inference_slo_name: fast}
            exp_annotations:
              summary: m in chat misses the objective fast 20.0 times as often as its target allows
              description: At this rate a 30-day budget lasts five days or less. Look for saturation or a slow replica.
      # The last hour is still bad, but the last five minutes are not.
      - {alertname: InferenceBudgetBurnFast, eval_time: 424m}

  - name: 8% miss for hours
    interval: 1m
    input_series:
      - {series: *judged, values: 0+100x20}
      - {series: *met, values: 0+92x20}
      - {series: *target, values: 0.99x20}
    promql_expr_test:
      - {expr: *ever_fired, eval_time: 20m, exp_samples: [{labels: '{alertname="InferenceBudgetBurnFast"}', value: 1}]}

  - name: 2% miss for hours
    interval: 1m
    input_series:
      - {series: *judged, values: 0+100x70}
      - {series: *met, values: 0+98x70}
      - {series: *target, values: 0.99x70}
    promql_expr_test:
      - {expr: *ever_fired, eval_time: 55m}
      - {expr: *ever_fired, eval_time: 70m, exp_samples: [{labels: '{alertname="InferenceBudgetBurnSlow"}', value: 1}]}
