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
        query: sum(avg_over_time(inference_requests_waiting{gen_ai_request_model="Qwen/Qwen3-0.6B"}[1m]))
        threshold: "5"
        # No data means that monitoring is broken, not that the queue is empty.
        ignoreNullValues: "false"
