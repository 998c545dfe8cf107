- name: records, enums and nested settings with defaults
  config: {act: edit, seconds: 5000000000, labels: {pool: blue}, sparePools: [{name: a}, {name: b, weight: 9}]}
  spec: {nodeSelector: {pool: red}}
  expect:
    spec:
      nodeSelector: {pool: blue}
      tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5000000000}]
      containers: [{name: app, image: "app:1", resources: {limits: {memory: 1Gi}}}]
      topologySpreadConstraints: [{topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 7, preference: {matchExpressions: [{key: pool, operator: In, values: [a]}]}}
            - {weight: 9, preference: {matchExpressions: [{key: pool, operator: In, values: [b]}]}}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: host, labelSelector: {matchLabels: {app: web}}}

- name: what was read can be handed back
  config: {act: strip}
  spec:
    nodeSelector: {old: a, kept: b}
    tolerations: [{key: a, value: b}, {key: c, operator: Exists, effect: NoExecute, tolerationSeconds: 30}]
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: host, labelSelector: {matchLabels: {app: web}, matchExpressions: [{key: a, operator: Exists}]}}
  expect:
    spec: {nodeSelector: {kept: b}, tolerations: null, affinity: null}

- name: reads
  config: {act: look}
  spec: {containers: [{name: app, image: a, ports: [{containerPort: 53}], resources: {requests: {cpu: 250m}}}]}
  expect:
    metadata: {annotations: {seen: Deployment 250m no os 53}}

- name: facts, the fit query and the edits of WIT 1.2
  config: {act: ask}
  replicas: 3
  images: {"app:1": [linux/amd64, linux/arm64]}
  context: [{apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: a}}, spec: {taints: [{key: a, effect: NoSchedule}]}}]
  expect:
    metadata: {annotations: {seen: 3 linux/amd64 linux/arm64 no yes}}
    spec:
      terminationGracePeriodSeconds: 90
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]

- name: a failure
  config: {act: fail}
  expect: {error: "failed: it gave up"}

- name: an exception while the policy loads
  config: {act: raise-early}
  expect: {invalid: "the author's own words about raise-early"}

- name: a word that is no choice
  config: {act: dance}
  expect: {invalid: '"dance" is not one of'}

- name: a rule of a nested setting
  config: {act: edit, sparePools: [{name: a, weight: 0}]}
  expect: {invalid: less than the minimum of 1}

- name: a setting of the wrong type
  config: {act: edit, labels: {pool: 5}}
  expect: {invalid: is not of type "string"}

- name: a misspelt setting
  config: {act: edit, spare_pools: []}
  expect: {invalid: unknown key `spare_pools`}
