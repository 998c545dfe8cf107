- name: a workload whose images all have arm64 moves
  images: {"app:1": [linux/amd64, linux/arm64]}
  expect:
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      tolerations: [{key: kubernetes.io/arch, operator: Equal, value: arm64, effect: NoSchedule}]

- name: one init container without it keeps the workload where it is
  spec: {initContainers: [{name: migrate, image: "migrate:1"}]}
  images: {"app:1": [linux/amd64, linux/arm64], "migrate:1": [linux/amd64]}
  expect: {}

- name: so does an image that cannot be read
  expect: {}
