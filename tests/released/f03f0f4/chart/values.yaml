image:
  # No image is published. Build one from deploy/Dockerfile and name it here.
  repository: podloom
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

# Left alone, beside podloom's own namespace, kube-system and kube-node-lease.
excludedNamespaces: []

webhook:
  # False runs the controller alone, which then patches workloads itself.
  enabled: true
  # Fail refuses workloads while podloom is down. Ignore admits them unedited.
  failurePolicy: Fail
  timeoutSeconds: 10
  # Custom kinds whose templates are edited, as {group, resource}. Without an entry, their Pods are.
  extraWorkloads: []
  # For a podloom that runs outside the cluster: the https URL at which the API server reaches it.
  url: ""

tls:
  # Empty: podloom makes and renews its own certificate. Otherwise a kubernetes.io/tls Secret.
  existingSecret: ""
  # The cert-manager Certificate whose CA to inject. Empty: the Secret's ca.crt is published.
  certManagerCertificate: ""

plugins:
  # A ConfigMap of NAME.wasm keys, or any volume source, to mount as the plugin folder.
  configMap: ""
  volume: {}

registry:
  # A kubernetes.io/dockerconfigjson Secret, for pulling plugins.
  credentialsSecret: ""
  # A ConfigMap with the key ca.crt.
  caConfigMap: ""
  # A ConfigMap with the key cosign.pub. With one, unsigned plugins are refused.
  cosignKeyConfigMap: ""

extraArgs: []
env: []

# Where podloom's own pods run.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# The taints of your node gates, as key[=value]:Effect. podloom must get through them to lift them.
gateTaints: []

podAnnotations: {}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
