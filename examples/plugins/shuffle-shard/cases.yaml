- name: a namespace gets two of the pools
  config: {label: pool, pools: [a, b, c, d, e]}
  namespace: {name: search}
  expect:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [b, c]}]}]

- name: another gets others
  config: {label: pool, pools: [a, b, c, d, e]}
  namespace: {name: billing}
  expect:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [b, e]}]}]

- name: a shard cannot be larger than the whole
  config: {label: pool, pools: [a, b], size: 3}
  expect: {invalid: there are only 2 pools}
