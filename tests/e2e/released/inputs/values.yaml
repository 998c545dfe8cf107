# Every value of the chart but those that rule another out. Each `kept-` word must reach the manifests.
image: {repository: kept-repository, tag: kept-tag, pullPolicy: Never}
imagePullSecrets: [{name: kept-pull-secret}]
replicas: 3
resources: {limits: {example.com/kept-resource: 1}}
excludedNamespaces: [kept-namespace]
webhook:
  enabled: true
  failurePolicy: Ignore
  timeoutSeconds: 5
  extraWorkloads: [{group: kept-group, resource: kept-kinds}]
  url: https://kept-url.invalid
  annotations: {note: kept-webhook-annotation}
lookups: [{group: kept-lookup-group, resource: widgets, names: [kept-lookup-name]}]
eviction: {enabled: true}
maxInFlight: 3
tls: {existingSecret: kept-tls-secret, certManagerCertificate: kept-certificate}
plugins: {configMap: kept-plugins}
registry: {credentialsSecret: kept-credentials, caConfigMap: kept-authority, cosignKeyConfigMap: kept-cosign}
extraArgs: [--plain-http=kept-argument]
env: [{name: KEPT, value: kept-variable}]
nodeSelector: {pool: kept-pool}
tolerations: [{key: kept-toleration}]
affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kept-topology}]}}
priorityClassName: kept-priority
gateTaints: ["kept-gate=closed:NoSchedule"]
podAnnotations: {note: kept-annotation}
podDisruptionBudget: {enabled: true, maxUnavailable: 50%}
