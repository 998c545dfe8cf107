apiVersion: podloom.dev/v1alpha1
kind: NodePolicy
metadata: {name: gate}
spec:
  exclude: {selector: {matchLabels: {ungated: "yes"}}}
  mutators:
    - plugin: node-gate
      config:
        nodeSelector: {matchLabels: {pool: gpu}}
        taint: gate=closed:NoSchedule
        legacyTaints: ["old-gate:NoSchedule"]
        autoTaintNewNodes: true
        retaintOnReboot: true
        prerequisites:
          daemonSets: [kube-system/driver]
          conditions: [Ready]
          labels: {driver: ready}
          annotations: {checked: "yes"}
