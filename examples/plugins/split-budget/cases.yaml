- name: the containers share what a sidecar leaves, by weight and with nothing over
  config: {annotation: example.com/budget, weights: {app: 2}, steps: {memory: 64Mi}}
  metadata: {annotations: {example.com/budget: '{"cpu": 1.1, "memory": "1Gi"}'}}
  spec:
    containers:
      - {name: app, image: app}
      - {name: worker, image: worker}
      - {name: proxy, image: proxy, resources: {requests: {cpu: 100m, memory: 64Mi}}}
  expect:
    spec:
      containers:
        - {name: app, image: app, resources: {requests: {cpu: 667m, memory: 640Mi}}}
        - {name: worker, image: worker, resources: {requests: {cpu: 333m, memory: 320Mi}}}
        - {name: proxy, image: proxy, resources: {requests: {cpu: 100m, memory: 64Mi}}}

- name: requests past the budget are denied
  config: {annotation: example.com/budget}
  metadata: {annotations: {example.com/budget: '{"cpu": "500m"}'}}
  spec: {containers: [{name: app, image: app, resources: {limits: {cpu: 1}}}]}
  expect: {denied: "ask for 1 of cpu, of a budget of 500m"}

- name: so is a budget that cannot be read
  config: {annotation: example.com/budget}
  metadata: {annotations: {example.com/budget: '{"cpu": "lots"}'}}
  expect: {denied: "`lots` is not a quantity"}

- name: a pod with no budget is left alone
  config: {annotation: example.com/budget}
  expect: {}
