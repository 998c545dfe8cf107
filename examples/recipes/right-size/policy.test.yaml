policies: [policy.yaml]
context: [vpa.yaml]
cases:
  - name: each container gets its own amounts
    spec:
      containers:
        - {name: app, resources: {requests: {cpu: 1}}}
        - {name: proxy}
        - {name: logs}
    expect:
      spec:
        containers:
          - {name: app, resources: {requests: {cpu: 203m, memory: 300Mi}}}
          - {name: proxy, resources: {requests: {cpu: 25m, memory: 60Mi}}}
          - {name: logs}

  - name: a small change is not made
    spec:
      containers:
        - {name: app, resources: {requests: {cpu: 200m, memory: 320Mi}}}
    expect: {}

  - name: a request stays within the container's limit
    spec:
      containers:
        - {name: app, resources: {requests: {memory: 64Mi}, limits: {memory: 256Mi}}}
    expect:
      spec:
        containers:
          - {name: app, resources: {requests: {cpu: 203m, memory: 256Mi}, limits: {memory: 256Mi}}}

  - name: a pod-level request gives way to the containers', and the pod-level limit holds
    spec:
      resources: {requests: {cpu: 100m, memory: 100Mi}, limits: {memory: 180Mi}}
      containers: [{name: app}, {name: proxy}]
    expect:
      spec:
        resources: {limits: {memory: 180Mi}}
        containers:
          - {name: app, resources: {requests: {cpu: 203m, memory: 150Mi}}}
          - {name: proxy, resources: {requests: {cpu: 25m, memory: 30Mi}}}

  - name: it stays where a container with no recommendation depends on it
    spec:
      resources: {requests: {cpu: 1, memory: 1Gi}}
      containers: [{name: app}, {name: logs}]
    expect:
      spec:
        containers:
          - {name: app, resources: {requests: {cpu: 203m, memory: 300Mi}}}
          - {name: logs}

  - name: a workload with no autoscaler is left alone
    workload: {name: api}
    spec: {resources: {requests: {cpu: 1}}}
    expect: {}

  - name: so is one whose autoscaler resizes it
    context:
      - apiVersion: autoscaling.k8s.io/v1
        kind: VerticalPodAutoscaler
        metadata: {name: web}
        spec: {targetRef: {kind: Deployment, name: web}}
        status: {recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 1}}]}}
    expect: {}
