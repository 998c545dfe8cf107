- name: GPUs that no team pays for are refused
  spec: &gpus
    containers:
      - {name: app, resources: {limits: {nvidia.com/gpu: 2}}}
  expect: {denied: "its pods ask for 2 GPUs, so they need the label `team`"}

- name: with a team they are not
  metadata: {labels: {team: search}}
  spec: *gpus
  expect: {}

- name: other pods need no team
  expect: {}
