# Scales the Deployment of the Helm release `chat` to keep about five waiting requests a replica.
# Leave the chart's server.replicas empty, or each upgrade resets the count.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: chat
spec:
  scaleTargetRef:
    name: chat
  # With no server there is no queue to measure, so nothing would scale it up from zero.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A replica takes minutes to load its model: add one at a time, and be slow to give one up.
        scaleUp:
          policies: [{type: Pods, value: 1, periodSeconds: 180}]
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.observability:9090
        # The chart names each replica NAMESPACE.POD, so this is the Deployment `chat` in the namespace `default`.
        # That name is `instance` where Prometheus is pushed to, and `service_instance_id` elsewhere. Of a Triton
        # ensemble's models, only the longest queue counts.
        query: >-
          sum(max by (instance, service_instance_id) (sum by (instance, service_instance_id, gen_ai_request_model) (
          avg_over_time(inference_requests_waiting{instance=~"default[.]chat-[^-]+-[^-]+(-[0-9a-f]{12})?"}[2m]) or
          avg_over_time(inference_requests_waiting{service_instance_id=~"default[.]chat-[^-]+-[^-]+(-[0-9a-f]{12})?"}[2m])
          )))
        threshold: "5"
        # No data means that monitoring is broken, not that the queue is empty.
        ignoreNullValues: "false"
