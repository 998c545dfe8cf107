apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: defaults}
spec:
  mutators:
    - {plugin: runtime-class, config: {name: gvisor}}
    - plugin: tolerations
      config:
        taints: ["sandbox=true:NoSchedule", any]
        legacyTaints: ["old:NoExecute"]
        tolerations: [{key: brief, operator: Exists, effect: NoExecute, tolerationSeconds: 30}]
    - {plugin: node-selector, config: {labels: {pool: sandbox}, daemonSetLabels: {agents: "yes"}}}
    - {plugin: container-resources, config: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 1Gi}}}
    - {plugin: pod-resources, config: {fromContainers: {headroomPercent: 15}, default: {limits: {cpu: 3}}}}
    - plugin: machine-class
      config:
        default: small
        classes:
          small: {os: linux, arch: amd64, labels: {size: small}, nodeSelector: {size: small}}
          arm: {arch: arm64, nodeSelector: {size: large}, tolerations: [{key: arm, operator: Exists}]}
    - {plugin: namespace-placement, config: {nodeSelector: {tier: plain}, defaultTolerations: [{key: plain, operator: Exists}]}}
    - plugin: node-affinity
      config:
        required: [{key: spot, operator: DoesNotExist}]
        preferred: [{weight: 9, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}]
    - {plugin: spread, config: {topologyKey: zone}}
    - {plugin: spread, config: {topologyKey: host, antiAffinity: Preferred}}
    - {plugin: priority-class, config: {name: batch}}
    - {plugin: scheduler, config: {name: packer, gates: [example.com/quota]}}
