apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: default}}
  - apiVersion: v1
    kind: Namespace
    metadata:
      name: team
      labels: {tier: gold}
      annotations:
        scheduler.alpha.kubernetes.io/node-selector: tier=gold
        scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "gold", "operator": "Exists"}]'
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc, overhead: {podFixed: {cpu: 50m}}}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: driver-1
      namespace: kube-system
      uid: "2"
      ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: driver, uid: "3", controller: true}]
    spec: {nodeName: ready, containers: [{name: driver}]}
    status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]}
