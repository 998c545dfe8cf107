apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: invalid}
spec:
  mutators: [{plugin: runtime-class, config: {name: Not_A_Name}}]
