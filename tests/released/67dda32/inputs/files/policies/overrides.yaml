apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: overrides}
spec:
  mutators:
    - {plugin: runtime-class, config: {name: "", override: true}}
    - {plugin: tolerations, config: {taints: ["sandbox=true:NoSchedule"], override: true}}
    - {plugin: node-selector, config: {labels: {pool: sandbox}, override: true}}
    - {plugin: container-resources, config: {requests: {cpu: 200m}, limits: {cpu: 750m}, override: true}}
    - {plugin: pod-resources, config: {allow: [cpu, memory], default: {requests: {cpu: 3}}, minimum: {cpu: 10m}, override: true}}
    - plugin: machine-class
      config:
        default: arm
        classes: {arm: {arch: arm64, nodeSelector: {size: large}, runtimeClassName: gvisor}}
        daemonSets: true
        override: true
    - {plugin: namespace-placement, config: {nodeSelector: {tier: plain}, daemonSets: true, override: true}}
    - plugin: node-affinity
      config:
        preferred: [{weight: 9, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}]
        daemonSets: true
        override: true
    - plugin: spread
      config: {topologyKey: zone, maxSkew: 2, whenUnsatisfiable: DoNotSchedule, antiAffinity: Required, daemonSets: true, override: true}
    - {plugin: priority-class, config: {name: batch, override: true}}
    - {plugin: scheduler, config: {name: packer, daemonSets: true, override: true}}
