# The kinds that workloads.yaml lacks, and objects that are left alone.
apiVersion: v1
kind: List
items:
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, spec: {template: &pod {metadata: {labels: {app: a}}, spec: {containers: [{name: app}]}}}}
  - {apiVersion: v1, kind: ReplicationController, metadata: {name: a}, spec: {template: *pod}}
  - {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {template: *pod}}
  - {apiVersion: v1, kind: PodTemplate, metadata: {name: a}, template: *pod}
  - {apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: a}, spec: {template: *pod}}
  - {apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a}, spec: {template: *pod}}
  - {apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: a}, spec: {workerGroupSpecs: [{template: *pod}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata:
      name: owned
      ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: a, uid: "1", controller: true}]
    spec: {template: *pod}
