# What the owners applied last, before which they had the image app:1. All are older than the policies.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web, group: settled}}
        spec: &own
          nodeSelector: {pool: general, workers: "yes"}
          tolerations: [{key: sandbox, value: own, effect: NoSchedule}, {key: own, operator: Exists}]
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
          containers: [{name: app, image: "app:2", resources: {requests: {cpu: 250m}}}]
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: store}
    spec:
      selector: {matchLabels: {app: store}}
      template: {metadata: {labels: {app: store, group: settled}}, spec: *own}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent}
    spec:
      selector: {matchLabels: {app: agent}}
      template: {metadata: {labels: {app: agent, group: settled}}, spec: *own}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: set}
    spec:
      selector: {matchLabels: {app: set}}
      template:
        metadata: {labels: {app: set, group: settled}}
        spec: &plain {nodeSelector: {workers: "yes"}, containers: [{name: app, image: "app:1"}]}
  - apiVersion: v1
    kind: ReplicationController
    metadata: {name: controller}
    spec:
      template: {metadata: {labels: {app: controller, group: settled}}, spec: *plain}
  - apiVersion: v1
    kind: PodTemplate
    metadata: {name: template}
    template: {metadata: {labels: {app: template, group: settled}}, spec: *own}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly}
    spec:
      schedule: "0 0 1 1 *"
      suspend: true
      jobTemplate:
        spec:
          template:
            metadata: {labels: {app: nightly, group: settled}}
            spec: {restartPolicy: Never, containers: [{name: app, image: "app:2"}]}
  # The deadlines outlast the fixtures, so that Kubernetes never gives up on a stored rollout.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: rolling-a}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: rolling-a}}
      template: {metadata: {labels: {app: rolling-a, group: rolling}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: rolling-b}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: rolling-b}}
      template: {metadata: {labels: {app: rolling-b, group: rolling}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: halted-a}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: halted-a}}
      template: {metadata: {labels: {app: halted-a, group: halted}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: halted-b}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: halted-b}}
      template: {metadata: {labels: {app: halted-b, group: halted}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: unpaced-old}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: unpaced-old}}
      template: {metadata: {labels: {app: unpaced-old, group: unpaced}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: audited}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: audited}}
      template: {metadata: {labels: {app: audited, group: audited}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: awaiting-a}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: awaiting-a}}
      template: {metadata: {labels: {app: awaiting-a, group: awaiting}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: awaiting-b}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: awaiting-b}}
      template: {metadata: {labels: {app: awaiting-b, group: awaiting}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: approved-a}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: approved-a}}
      template: {metadata: {labels: {app: approved-a, group: approved}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: approved-b}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: approved-b}}
      template: {metadata: {labels: {app: approved-b, group: approved}}, spec: *plain}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: evicted}
    spec:
      progressDeadlineSeconds: 2000000000
      selector: {matchLabels: {app: evicted}}
      template: {metadata: {labels: {app: evicted, group: evicted}}, spec: *plain}
