# Made by server-side apply once the policies were in force.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: server-side}
    spec:
      selector: {matchLabels: {app: server-side}}
      template:
        metadata: {labels: {app: server-side, group: settled}}
        # The policy wants the same class, but this one is the owner's and outlives an undo.
        spec: {priorityClassName: batch, containers: &app [{name: app, image: "app:1"}]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: unpaced-new}
    spec:
      selector: {matchLabels: {app: unpaced-new}}
      template: {metadata: {labels: {app: unpaced-new, group: unpaced}}, spec: {containers: *app}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: pods}
    spec:
      selector: {matchLabels: {app: pods}}
      template: {metadata: {labels: {app: pods, group: pods}}, spec: {containers: *app}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: once}
    spec:
      template: {metadata: {labels: {app: once, group: settled}}, spec: {restartPolicy: Never, containers: *app}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: bare, labels: {app: bare, group: settled}}
    spec: {containers: *app}
