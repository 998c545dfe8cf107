- name: an edit
  kind: StatefulSet
  config: {labels: {pool: a}}
  metadata: {labels: {team: search}}
  namespace: {name: team}
  context: [{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}]
  expect: {spec: {nodeSelector: {pool: a}}}
- name: no edit
  config: {labels: {pool: a}}
  spec: {nodeSelector: {pool: own}}
  expect: {}
- name: settings that do not load
  config: {labels: {"not a key": a}}
  expect: {invalid: not a key}
