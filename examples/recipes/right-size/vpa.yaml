apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  updatePolicy: {updateMode: "Off"}
status:
  recommendation:
    containerRecommendations:
      - {containerName: app, target: {cpu: 203m, memory: 300Mi}}
      - {containerName: proxy, target: {cpu: 25m, memory: 60Mi}}
