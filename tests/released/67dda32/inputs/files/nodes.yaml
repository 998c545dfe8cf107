apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: joining, labels: {pool: gpu}}}
  - {apiVersion: v1, kind: Node, metadata: {name: unselected, labels: {pool: general}}}
  - apiVersion: v1
    kind: Node
    metadata: {name: ready, uid: "1", labels: {pool: gpu, driver: ready}, annotations: {checked: "yes"}}
    spec: {taints: [{key: old-gate, effect: NoSchedule}, {key: theirs, effect: NoExecute}]}
    status:
      nodeInfo: {bootID: first}
      conditions: [{type: Ready, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
