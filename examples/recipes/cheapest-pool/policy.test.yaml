context:
  - {apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: small}}, status: {allocatable: {cpu: 2}}}
  - {apiVersion: v1, kind: Node, metadata: {name: b, labels: {pool: medium}}, status: {allocatable: {cpu: 8}}}
  - apiVersion: v1
    kind: Node
    metadata: {name: c, labels: {pool: large}}
    spec: {taints: [{key: large, effect: NoSchedule}]}
    status: {allocatable: {cpu: 32}}
cases:
  - name: a small pod gets the cheapest pool
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]}
    expect:
      metadata: {annotations: {podloom.dev/bound-machine-class: small}}
      spec: {nodeSelector: {pool: small}}

  - name: a large one passes over the pools that could not take it
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 16}}}]}
    expect:
      metadata: {annotations: {podloom.dev/bound-machine-class: large}}
      spec:
        nodeSelector: {pool: large}
        tolerations: [{key: large, operator: Exists}]

  - name: one that fits nowhere gets the first
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 64}}}]}
    expect:
      metadata: {annotations: {podloom.dev/bound-machine-class: small}}
      spec: {nodeSelector: {pool: small}}

  - name: a class that is claimed by name is never passed over
    metadata: {annotations: {podloom.dev/machine-class: medium}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 16}}}]}
    expect:
      metadata: {annotations: {podloom.dev/machine-class: medium, podloom.dev/bound-machine-class: medium}}
      spec: {nodeSelector: {pool: medium}}
