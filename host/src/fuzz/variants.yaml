# For each oracle: in a mapping that has the first key, a key below it may be set to one of its values.
review:
  operation:
    namespace: [default, dev, prod]
    userInfo: [{username: "system:kube-controller-manager"}, {username: someone}]
    options: [{fieldManager: kubectl-edit}, {fieldManager: helm}]
  containers:
    runtimeClassName: [runc, gvisor, ""]
    overhead: [{cpu: 50m}]
    priorityClassName: [high, batch]
    priority: [0, 1000]
    schedulerName: [default-scheduler, own]
    schedulingGates: [[], [{name: own}], [{name: example.com/quota}]]
    nodeName: [node-1]
    hostname: [own]
    os: [{name: windows}, {name: linux}]
    nodeSelector: [{}, {example.com/pool: own}, {tier: t, zone: b}]
    tolerations: [[], [{operator: Exists}], [{key: a, value: z}, {key: c, operator: Exists}]]
    topologySpreadConstraints: [[{topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}]]
    resources: [{}, {requests: {cpu: 1m}}, {limits: {cpu: "8", memory: 8Gi}}]
    volumes: [[{name: v, ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Gi}}}}}}]]
    affinity:
      - {}
      - {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}, {matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}
      - {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
  image:
    resources: [{}, {limits: {cpu: "2"}}, {requests: {cpu: 0.25, memory: 64Mi}}]
    env: [[{name: B, value: c}]]
  template:
    replicas: [0, 3]
  name:
    labels: [{}, {app: web}, {team: a}]
  controller:
    kind: [ReplicaSet, DaemonSet]
    apiVersion: [apps/v1]
  taints:
    taints: [[], [{key: old, effect: NoSchedule}], [{key: gate, effect: NoSchedule}]]
  conditions:
    conditions: [[], [{type: Ready, status: "True"}]]
record:
  edits:
    templates: [[], ["0", "1"]]
  change:
    policy: [place, rest, trial, gone]
    template: [[spec, template], [spec], []]
    path:
      - [spec, runtimeClassName]
      - [spec, schedulerName]
      - [spec, hostname]
      - [spec, nodeSelector, zone]
      - [spec, containers, {name: app}, image]
      - [metadata, labels, app]
    change:
      - {set: {old: runc, new: gvisor}}
      - {set: {old: gvisor, new: runc}}
      - {set: {old: forged, new: a}}
      - {set: {old: forged}}
      - {set: {new: changed}}
      - {set: {new: web}}
policy:
  mutators:
    order: [-1, 0, 2147483647]
    mode: [Audit, Enforce]
    match: [{}, {selector: {matchLabels: {app: web}}}]
    exclude: [{selector: {matchLabels: {app: db}}}]
  plugin:
    onError: [Skip, Fail]
    grants: [[], [tolerations, node-selector], ["annotations:"]]
  override:
    override: [true, false]
  name:
    name: [a, kata, a.b-c]
  requests:
    requests: [{}, {cpu: "0"}, {cpu: "64", memory: 1Ti}, {nvidia.com/gpu: "1"}]
    limits: [{cpu: 1m}, {memory: 1Ki}, {cpu: "1", memory: 2Gi}]
  fromContainers:
    fromContainers: [{}, {headroomPercent: 0}, {headroomPercent: 100}]
    default: [{limits: {cpu: 1m}}, {limits: {memory: 8Gi}}]
    minimum: [{cpu: "2"}, {memory: 1Mi}]
    override: [true]
    enabled: [false]
  arch:
    arch: [amd64, arm64]
    labels: [{}, {zone: b}]
  nodeSelector:
    nodeSelector: [{zone: a}, {zone: b}]
  required:
    required: [[{key: z, operator: NotIn, values: [a]}], [{key: cores, operator: Gt, values: ["4"]}]]
    preferred: [[{weight: 100, preference: {matchExpressions: [{key: z, operator: Exists}]}}]]
  daemonSetLabels:
    labels: [{zone: b}, {z: b}, {kubernetes.io/os: windows}]
    override: [true]
  gates:
    gates: [[], [a, b]]
  topologyKey:
    topologyKey: [zone, kubernetes.io/hostname]
    antiAffinity: [Required, Preferred]
  taints:
    taints: [[a], ["a=x:NoSchedule"], ["a:NoExecute", "b=c"]]
  prerequisites:
    prerequisites: [{labels: {a: b}}, {daemonSets: [kube-system/cni]}]
