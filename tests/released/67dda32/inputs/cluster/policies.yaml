# Every workload has the label `group`, which names the one policy that matches it.
# Has reached all its workloads, in two versions. The first tolerated `earlier` in place of `later`.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: settled}
spec:
  match: {selector: {matchLabels: {group: settled}}}
  denyNodeName: true
  rollout: {existing: Paced, maxInFlight: 10}
  mutators:
    - {plugin: runtime-class, config: {name: gvisor}}
    - {plugin: tolerations, config: {taints: ["sandbox=true:NoSchedule", later], override: true}}
    - {plugin: node-selector, config: {labels: {pool: sandbox}, override: true}}
    - {plugin: container-resources, config: {requests: {cpu: 100m}, limits: {memory: 1Gi}, override: true}}
    - {plugin: pod-resources, config: {fromContainers: {headroomPercent: 10}}}
    - {plugin: machine-class, config: {default: plain, classes: {plain: {nodeSelector: {workers: "yes"}}}}}
    - {plugin: namespace-placement, config: {defaultTolerations: [{key: team, operator: Exists}]}}
    - plugin: node-affinity
      config:
        required: [{key: spot, operator: DoesNotExist}]
        preferred: [{weight: 9, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}]
    - {plugin: spread, config: {topologyKey: pool, maxSkew: 2, antiAffinity: Preferred}}
    - {plugin: priority-class, config: {name: batch}}
---
# Its first workload waits for a node of the pool `late`, and the timeout outlasts the fixtures.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: rolling}
spec:
  match: {selector: {matchLabels: {group: rolling}}}
  rollout: {existing: Paced, checkFit: false, timeoutSeconds: 2000000000}
  mutators: [{plugin: node-selector, config: {labels: {pool: late}}}]
---
# Nothing schedules the pods of its first workload.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: halted}
spec:
  match: {selector: {matchLabels: {group: halted}}}
  rollout: {existing: Paced, timeoutSeconds: 2}
  mutators: [{plugin: scheduler, config: {name: absent, gates: [example.com/quota]}}]
---
# Has edited one workload at admission, and must go on leaving an older one alone.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: unpaced}
spec:
  match: {selector: {matchLabels: {group: unpaced}}}
  mutators: [{plugin: tolerations, config: {taints: [unpaced]}}]
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: pods}
spec:
  match: {selector: {matchLabels: {group: pods}}}
  target: Pods
  mutators: [{plugin: tolerations, config: {taints: [pods]}}]
---
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: audited}
spec:
  match: {selector: {matchLabels: {group: audited}}}
  mode: Audit
  rollout: {existing: Paced}
  mutators: [{plugin: tolerations, config: {taints: [audited]}}]
---
# Has edited its canary, and waits for an approval.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: awaiting}
spec:
  match: {selector: {matchLabels: {group: awaiting}}}
  rollout: {existing: Paced, canary: 1}
  mutators: [{plugin: tolerations, config: {taints: [awaiting]}}]
---
# The same, but it was then paused and approved.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: approved}
spec:
  match: {selector: {matchLabels: {group: approved}}}
  rollout: {existing: Paced, canary: 1}
  mutators: [{plugin: tolerations, config: {taints: [approved]}}]
---
# Has replaced its Pod. Only that Pod's trace tells what an undo must take back.
apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: evicted}
spec:
  match: {selector: {matchLabels: {group: evicted}}}
  target: Pods
  rollout: {existing: Evict}
  mutators: [{plugin: tolerations, config: {taints: [evicted]}}]
---
apiVersion: podloom.dev/v1alpha1
kind: NodePolicy
metadata: {name: gate}
spec:
  mutators:
    - plugin: node-gate
      config:
        nodeSelector: {matchLabels: {pool: gpu}}
        taint: gate=closed:NoSchedule
        autoTaintNewNodes: true
        retaintOnReboot: true
        prerequisites: {conditions: [DriverReady]}
