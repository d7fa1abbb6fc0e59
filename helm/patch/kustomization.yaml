# Copy this folder beside your kustomization.yaml, and list it there under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - name: infertap
    files: [infertap.yaml]
    # A hash in the name would roll the server's pods on every change, which infertap picks up by itself.
    options: {disableNameSuffixHash: true}

patches:
  - path: sidecar.yaml
