- name: a Deployment that states no replicas has one
  config: {calls: [{replicas: null}]}
  expect: {warnings: [Some(1)]}

- name: stated replicas
  config: {calls: [{replicas: null}]}
  replicas: 7
  expect: {warnings: [Some(7)]}

- name: an autoscaler's minimum goes before them
  config: {calls: [{replicas: null}]}
  replicas: 7
  context:
    - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {minReplicas: 3, scaleTargetRef: {kind: Deployment, name: web}}}
    - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: b}, spec: {minReplicas: 4, scaleTargetRef: {kind: StatefulSet, name: web}}}
    - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: c, namespace: other}, spec: {minReplicas: 5, scaleTargetRef: {kind: Deployment, name: web}}}
  expect: {warnings: [Some(3)]}

- name: a Pod has those of its owner
  config: {calls: [{replicas: null}]}
  kind: Pod
  metadata: {ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]}
  context: [{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 5}}]
  expect: {warnings: [Some(5)]}

- name: a DaemonSet has none
  config: {calls: [{replicas: null}]}
  kind: DaemonSet
  expect: {warnings: [None]}

- name: platforms are those that all images share, and no other image is told of
  config: {calls: [{platforms: null}, {imagePlatforms: a}, {imagePlatforms: other}]}
  spec: {initContainers: [{name: init, image: b}], containers: [{name: app, image: a}]}
  images: {a: [linux/arm64, linux/amd64], b: [linux/amd64, linux/s390x], other: [linux/amd64]}
  expect: {warnings: ["Some([linux/amd64])", "Some([linux/amd64, linux/arm64])", None]}

- name: one image that cannot be read leaves them unknown
  config: {calls: [{platforms: null}]}
  spec: {containers: [{name: app, image: a}, {name: proxy, image: b}]}
  images: {a: [linux/amd64]}
  expect: {warnings: [None]}

- name: with no node, nothing is known to fit
  config: {calls: [{couldRun: [{pool: a}, []]}]}
  expect: {warnings: [None]}

- name: the fit query goes by labels, taints and sizes, and replaces a selector's value
  config:
    calls:
      - couldRun: [{pool: small}, []]
      - couldRun: [{pool: large}, []]
      - couldRun: [{pool: large}, [{key: large, operator: Exists}]]
      - couldRun: [{pool: none}, [{operator: Exists}]]
  spec: {nodeSelector: {pool: old}, containers: [{name: app, image: a, resources: {requests: {cpu: 4}}}]}
  context:
    - {apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: small}}, status: {allocatable: {cpu: 2}}}
    - {apiVersion: v1, kind: Node, metadata: {name: b, labels: {pool: large}}, spec: {taints: [{key: large, effect: NoSchedule}]}, status: {allocatable: {cpu: 8}}}
  expect: {warnings: [Some(false), Some(false), Some(true), Some(false)]}

- name: a class that is not known leaves it open
  config: {calls: [{couldRun: [{}, []]}]}
  spec: {priorityClassName: high}
  context: [{apiVersion: v1, kind: Node, metadata: {name: a}}]
  expect: {warnings: [None]}

- name: a pool that has no node yet counts
  config: {calls: [{couldRun: [{pool: new}, []]}, {couldRun: [{pool: other}, []]}]}
  context: [{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: a}, spec: {template: {metadata: {labels: {pool: new}}}}}]
  expect: {warnings: [Some(true), Some(false)]}

- name: 64 fit queries are allowed
  config: {calls: [{askOften: 64}]}
  expect: {}

- name: and no more
  config: {calls: [{askOften: 65}]}
  expect: {error: 64 fit queries}

- name: a claim is added, and given to a container
  config: {calls: [{addClaim: {name: gpu, resourceClaimTemplateName: one}}, {useClaim: [app, gpu]}, {claims: app}]}
  expect:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]
      containers: [{name: app, image: "app:1", resources: {claims: [{name: gpu}]}}]
    warnings: ["([gpu], [gpu])"]

- name: the workload's own claim wins
  config: {calls: [{addClaim: {name: gpu, resourceClaimTemplateName: one}}]}
  spec: {resourceClaims: [{name: gpu, resourceClaimName: own}]}
  expect: {}

- name: unless it is overridden
  config: {override: true, calls: [{addClaim: {name: gpu, resourceClaimTemplateName: one}}]}
  spec: {resourceClaims: [{name: gpu, resourceClaimName: own}]}
  expect: {spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]}}

- name: a removed claim leaves the containers too
  config: {calls: [{removeClaim: gpu}]}
  spec:
    resourceClaims: [{name: gpu, resourceClaimName: own}]
    containers: [{name: app, image: a, resources: {claims: [{name: gpu}]}}]
  expect: {spec: {resourceClaims: null, containers: [{name: app, image: a}]}}

- name: a claim with two sources
  config: {calls: [{addClaim: {name: gpu, resourceClaimName: a, resourceClaimTemplateName: b}}]}
  expect: {error: must name either}

- name: a claim that the pod lacks
  config: {calls: [{useClaim: [app, gpu]}]}
  expect: {error: has no resource claim `gpu`}

- name: a resize policy is set where there is none
  config: {calls: [{setResizePolicy: [app, memory, RestartContainer]}, {setResizePolicy: [app, cpu, RestartContainer]}, {resizePolicy: [app, cpu]}]}
  spec: {containers: [{name: app, image: a, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}]}
  expect:
    spec:
      containers:
        - name: app
          image: a
          resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}, {resourceName: memory, restartPolicy: RestartContainer}]
    warnings: [NotRequired]

- name: a pod that never restarts takes no RestartContainer
  config: {calls: [{setResizePolicy: [app, memory, RestartContainer]}]}
  kind: Job
  spec: {restartPolicy: Never}
  expect: {warnings: ["RestartContainer is not set for `app`: the API server refuses it for a container that is never restarted"]}

- name: a resource that cannot be resized
  config: {calls: [{setResizePolicy: [app, pods, NotRequired]}]}
  expect: {error: "use cpu, memory"}

- name: the default grace period is not the workload's own
  config: {calls: [{setGracePeriod: 90}]}
  spec: {terminationGracePeriodSeconds: 30}
  expect: {spec: {terminationGracePeriodSeconds: 90}}

- name: any other is
  config: {calls: [{setGracePeriod: 90}, {gracePeriod: null}]}
  spec: {terminationGracePeriodSeconds: 0}
  expect: {warnings: ["0"]}

- name: a grace period below zero
  config: {calls: [{setGracePeriod: -1}]}
  expect: {error: below zero}

- name: a pod that its runtime class puts on Windows gets no pod-level limit
  config: {calls: [{limitPodCpu: "1"}]}
  spec: {runtimeClassName: win}
  context:
    - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: win}, scheduling: {nodeSelector: {kubernetes.io/os: windows}}}
  expect: {warnings: [Windows refuses them]}
