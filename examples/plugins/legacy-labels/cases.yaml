- name: node rules keep their values and weights
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 30, preference: {matchExpressions: [{key: beta.kubernetes.io/instance-type, operator: In, values: [m7g.large]}]}}
  expect:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 30, preference: {matchExpressions: [{key: node.kubernetes.io/instance-type, operator: In, values: [m7g.large]}]}}

- name: spread and anti-affinity keep their selectors
  config: {rename: {rack: example.com/rack}}
  spec:
    topologySpreadConstraints:
      - {topologyKey: failure-domain.beta.kubernetes.io/zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {app: web}}}]
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, podAffinityTerm: {topologyKey: rack, labelSelector: {matchLabels: {app: db}}}}]
  expect:
    spec:
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: example.com/rack, labelSelector: {matchLabels: {app: web}}}]
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, podAffinityTerm: {topologyKey: example.com/rack, labelSelector: {matchLabels: {app: db}}}}]

- name: a rule that only one alternative has is left, with a warning
  spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: beta.kubernetes.io/arch, operator: In, values: [arm64]}]
            - matchExpressions: [{key: pool, operator: In, values: [emulated]}]
  expect: {warnings: [rename it yourself]}
