- name: a node gets the new key beside the old
  kind: Node
  metadata: {labels: {pool: batch}}
  expect:
    metadata:
      labels: {pool: batch, example.com/pool: batch}

- name: a node in no pool gets neither
  kind: Node
  expect: {}

- name: a workload selects by the new key
  spec: {nodeSelector: {pool: batch}}
  expect:
    spec:
      nodeSelector: {example.com/pool: batch}
