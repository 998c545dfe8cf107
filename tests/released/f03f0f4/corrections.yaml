# Wrong results of this release, which today's podloom does not repeat. `manual` is from CHANGELOG.md.
- manual: A label that the workload's required node affinity or `os` rules out
  changes:
    - 'matching: {"op":"remove","path":"/items/1/spec/template/spec/nodeSelector/zone"}'
    - 'namespace: {"op":"remove","path":"/items/1/spec/template/spec/nodeSelector/zone"}'
    - explain.workloads[1].templates[0].edits[1] is gone
    - explain.workloads[1].templates[0].warnings[1] is gone
