# A batch job whose totals arrive exactly, however short it is. Set the sidecar's image and endpoint, and your prompts.
# No preStop hook runs when a job ends by itself, so the script flushes while its page still exists.
apiVersion: v1
kind: ConfigMap
metadata: {name: batch}
data:
  batch.py: |
    import http.client
    import time

    from prometheus_client import start_http_server
    from vllm import LLM


    def flush():
        """Has the sidecar read the page now. The job goes on whether or not that works."""
        for _ in range(20):
            try:
                connection = http.client.HTTPConnection("127.0.0.1", 9464, timeout=20)
                connection.request("POST", "/flush?drain=5s")
                print("infertap:", connection.getresponse().read().decode(), end="")
                return
            except (OSError, http.client.HTTPException) as error:
                print("infertap:", error)
                time.sleep(0.5)


    if __name__ == "__main__":
        start_http_server(8000, addr="127.0.0.1")
        llm = LLM("Qwen/Qwen3-0.6B", disable_log_stats=False)
        # The first page is the baseline, so it must be read before the work.
        flush()
        try:
            outputs = llm.generate(["The capital of France is", "Two and two make", "A sidecar is"])
        finally:
            flush()
---
apiVersion: batch/v1
kind: Job
metadata: {name: batch}
spec:
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # It is stopped when the job's container has ended, and then pushes what is left.
        - name: infertap
          image: infertap:0.1.0
          args: [run, --supervise]
          restartPolicy: Always
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://otel-collector.observability:4318"}
            - {name: OTEL_SERVICE_NAME, value: batch}
            - {name: INFERTAP_STATE_DIR, value: /var/lib/infertap}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: k8s.pod.name=$(POD),k8s.namespace.name=$(NAMESPACE),service.namespace=$(NAMESPACE),service.instance.id=$(NAMESPACE).$(POD)
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 250m, memory: 128Mi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: infertap-state, mountPath: /var/lib/infertap}
      containers:
        - name: batch
          image: docker.io/vllm/vllm-openai:v0.35.0
          command: [python3, /batch/batch.py]
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext: {runAsUser: 2000, runAsGroup: 0, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: batch, mountPath: /batch}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: infertap-state, emptyDir: {}}
        - {name: batch, configMap: {name: batch}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}
