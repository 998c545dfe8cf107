apiVersion: podloom.dev/v1alpha1
kind: SchedulingPolicy
metadata:
  name: right-size
spec:
  lookups:
    vpas: {apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler}
  rollout:
    existing: Paced
  mutators:
    # Where every container is sized, the pod's own request follows theirs.
    - plugin: pod-resources
      when: has(pod.spec.resources)
      computed:
        removeRequests: >-
          cel.bind(sized,
            lookups.vpas
              .filter(v, v.spec.targetRef.kind == workload.kind && v.spec.targetRef.name == workload.metadata.name)
              .filter(v, v.spec.?updatePolicy.updateMode.orValue('') == 'Off')
              .first().?status.recommendation.containerRecommendations.orValue([]),
            ['cpu', 'memory'].filter(resource,
              (pod.spec.containers + pod.spec.?initContainers.orValue([]).filter(c, has(c.restartPolicy)))
                .all(c, sized.exists(one, one.containerName == c.name && resource in one.target))))
    - plugin: container-resources
      config: {override: true, minChangePercent: 10, capAtLimits: true}
      computed:
        containers: >-
          lookups.vpas
            .filter(v, v.spec.targetRef.kind == workload.kind && v.spec.targetRef.name == workload.metadata.name)
            .filter(v, v.spec.?updatePolicy.updateMode.orValue('') == 'Off')
            .first().?status.recommendation.containerRecommendations.orValue([])
            .transformMapEntry(i, one, {one.containerName: {'requests': one.target}})
