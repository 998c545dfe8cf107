image:
  # A release's packaged chart names its own image. Otherwise build one with `cargo xtask image`, and name it here.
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

# kube-controller-manager's usernames, where it has neither its usual one nor an account for each controller.
controllerManagerUsers: []

# How many workloads may be rolling out at once in the whole cluster, whatever the policies allow. Unset means 10.
maxInFlight: null

policyReports:
  # Keep a PolicyReport for each workload that a policy matches. The cluster needs their CRD.
  enabled: false
  # Beyond this many, the workloads that pass get none.
  max: 5000

webhook:
  # False runs the controller alone, which then patches workloads itself.
  enabled: true
  # While podloom is down, Fail refuses what a policy could edit. Ignore admits it unedited.
  failurePolicy: Fail
  timeoutSeconds: 10
  # Custom kinds whose templates are edited, as {group, resource}. Without an entry, their Pods are.
  # With `paced: true`, the controller may also watch and patch them, for the policies that ask it to.
  extraWorkloads: []
  # For a podloom that runs outside the cluster: the https URL at which the API server reaches it.
  url: ""
  # The port in the pod. A private GKE cluster's API server reaches only 443 and 10250.
  port: 8443
  # For the webhook configurations. On AKS: {admissions.enforcer/disabled: "true"}.
  annotations: {}

# The kinds that policies may look up, as {group, resource}, such as {group: "", resource: configmaps}.
# With `names`, only the objects of those names. Secrets are refused.
lookups: []

eviction:
  # Lets podloom evict Pods. Policies with `existing: Evict` need that, and so does putting back a failed StatefulSet.
  enabled: true

metrics:
  # The port in the pod for /metrics and the probes. The Service's port stays 8080.
  port: 8080

monitoring:
  # These two need the Prometheus operator's CRDs. `labels` are those that your Prometheus selects by.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}, gatedMinutes: 15}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# For an API server that cannot reach pod addresses. Each replica then needs a node of its own with both
# ports free, and an upgrade stops one pod before it starts the next, so keep at least two replicas.
hostNetwork: false
# Empty means ClusterFirst, or ClusterFirstWithHostNet with hostNetwork.
dnsPolicy: ""
# Listen on IPv6 as well as IPv4. A cluster whose pods or Services are IPv6 needs this.
ipv6: false

# Each key is set over {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}.
# OpenShift picks the user itself: set runAsUser and runAsGroup to null there.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
# The container's. Each key is set over
# {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}.
securityContext: {}

networkPolicy:
  enabled: false
  # Who may call the webhook, as NetworkPolicy peers. It must cover the API server. Empty means anyone.
  webhookFrom: []
  # Who may read the metrics. Empty means anyone. The kubelet's probes always get in.
  metricsFrom: []
  # Egress rules, which must cover the API server and the registries that podloom asks. DNS is always allowed.
  # Empty means TCP ports 443, 6443 and 8443 anywhere.
  egress: []

tls:
  # Empty: podloom makes and renews its own certificate. Otherwise a kubernetes.io/tls Secret.
  existingSecret: ""
  # The cert-manager Certificate whose CA to inject. Empty: the Secret's ca.crt is published.
  certManagerCertificate: ""

plugins:
  # A ConfigMap of NAME.wasm or NAME.wasm.gz keys, or any volume source, to mount as the plugin folder.
  configMap: ""
  volume: {}

registry:
  # A kubernetes.io/dockerconfigjson Secret, for pulling plugins and asking about images.
  credentialsSecret: ""
  # A ConfigMap with the key ca.crt.
  caConfigMap: ""
  # A ConfigMap with the key cosign.pub. With one, unsigned plugins are refused.
  cosignKeyConfigMap: ""
  # The registries that podloom may ask which platforms an image is built for, such as docker.io or "*.pkg.dev".
  # A workload's owner chooses the host, so none is asked unless it is listed here.
  images: []
  # For a registry, the mirror to ask in its place, as in docker.io: mirror.example.com/hub.
  mirrors: {}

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
