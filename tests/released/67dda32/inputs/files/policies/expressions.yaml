apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: expressions}
spec:
  match: {when: "!pod.spec.?hostNetwork.orValue(false)"}
  lookups:
    classes: {apiVersion: node.k8s.io/v1, kind: RuntimeClass}
  mutators:
    - plugin: tolerations
      when: "'cpu' in requests"
      config: {taints: [sized]}
    - plugin: metadata
      computed:
        annotations:
          kept/bucket: "string(bucket(workload.metadata.name, 1000))"
          kept/classes: "lookups.classes.map(one, one.metadata.name).join(',')"
    - {plugin: guardrails, config: {action: Remove, taints: [sized], allowNodeName: true}}
