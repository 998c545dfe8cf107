apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: cheapest-pool
spec:
  mutators:
    - plugin: machine-class
      config:
        # The cheapest comes first.
        prefer: [small, medium, large]
        classes:
          small: {nodeSelector: {pool: small}}
          medium: {nodeSelector: {pool: medium}}
          large:
            nodeSelector: {pool: large}
            tolerations: [{key: large, operator: Exists}]
