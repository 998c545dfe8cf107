apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: plan}
spec:
  denyNodeName: true
  mutators:
    - plugin: node-affinity
      config: {required: [{key: pool, operator: NotIn, values: [b]}], daemonSets: true}
  rollout: {existing: Paced, maxInFlight: 2, timeoutSeconds: 60, checkFit: true}
