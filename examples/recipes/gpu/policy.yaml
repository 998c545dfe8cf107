apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: machines
spec:
  mutators:
    - plugin: machine-class
      config:
        default: general
        classes:
          general: {os: linux, arch: amd64, nodeSelector: {pool: general}}
          gpu:
            os: linux
            arch: amd64
            labels: {accelerator: a100}
            nodeSelector: {pool: gpu}
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            runtimeClassName: nvidia
