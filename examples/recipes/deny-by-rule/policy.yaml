apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: gpus-need-a-team
spec:
  strict: true
  mutators:
    - plugin: deny
      when: "requests[?'nvidia.com/gpu'].orValue(0) > 0 && !('team' in pod.metadata.labels)"
      computed:
        message: >-
          'its pods ask for %s GPUs, so they need the label `team`'.format([requests['nvidia.com/gpu']])
