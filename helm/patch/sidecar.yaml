# Adds infertap to a Deployment. Its settings are the ConfigMap infertap.
# Set the Deployment's name and the image, then:  kubectl patch deployment NAME --patch-file sidecar.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  template:
    metadata:
      labels:
        infertap/settings: infertap
    spec:
      initContainers:
        - name: infertap
          image: infertap:0.1.0
          imagePullPolicy: IfNotPresent
          args: [run, --supervise, --idle-on-error]
          restartPolicy: Always
          env:
            - name: INFERTAP_CONFIG
              value: /etc/infertap/infertap.yaml
            - name: K8S_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: K8S_POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: K8S_NAMESPACE_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: K8S_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: k8s.pod.name=$(K8S_POD_NAME),k8s.pod.uid=$(K8S_POD_UID),k8s.namespace.name=$(K8S_NAMESPACE_NAME),k8s.node.name=$(K8S_NODE_NAME),service.instance.id=$(K8S_NAMESPACE_NAME).$(K8S_POD_NAME)
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {cpu: 250m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: infertap-settings, mountPath: /etc/infertap, readOnly: true}
            - {name: infertap-state, mountPath: /var/lib/infertap}
      # To count the requests that are running when the pod stops, remove each # below and name the server's container.
      #containers:
      #  - name: vllm
      #    lifecycle:
      #      preStop:
      #        exec:
      #          command:
      #            - python3
      #            - -c
      #            - import http.client as h; c = h.HTTPConnection("127.0.0.1", 9464, timeout=35); c.request("POST", "/flush?drain=20s"); c.getresponse()
      volumes:
        - name: infertap-settings
          configMap: {name: infertap, optional: true}
        - name: infertap-state
          emptyDir: {}
