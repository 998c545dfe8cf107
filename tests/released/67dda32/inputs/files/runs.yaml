# Command lines, run in this folder. Each one's exit code is kept, and so is its output if that is JSON.
# `mutate` must print the same again. The other commands may add to what they print.
defaults: mutate -p policies/defaults.yaml --context context.yaml -o json workloads.yaml
overrides: mutate -p policies/overrides.yaml --context context.yaml -o json workloads.yaml
matching: mutate -p policies/matching.yaml --context context.yaml -o json workloads.yaml kinds.yaml
namespace: mutate -p policies/matching.yaml --context context.yaml -n team -o json - < workloads.yaml
expressions: mutate -p policies/expressions.yaml --context context.yaml -o json workloads.yaml
gate: mutate -p policies/gate.yaml --context context.yaml -o json nodes.yaml
explain: explain -p policies/matching.yaml --context context.yaml -o json workloads.yaml
explain-kinds: explain -p policies/plan.yaml -o json kinds.yaml
explain-nodes: explain -p policies/gate.yaml --context context.yaml -o json nodes.yaml
plan: plan -p policies/plan.yaml --context cluster.yaml -o json
krm: < resource-list.json
krm-denied: < resource-list-denied.json
plugin-list: plugin list -o json
plugin-inspect: plugin inspect spread -o json
diff: diff -p policies/plan.yaml workloads.yaml
table-alias: plugin list -o table
completions: completions bash
check-clean: mutate -p policies/gate.yaml --check workloads.yaml
check-finds: mutate -p policies/plan.yaml --check workloads.yaml
plan-clean: plan -p policies/allowed.yaml --context cluster.yaml --context context.yaml
cases-pass: plugin test cases.yaml --plugin node-selector
cases-fail: plugin test cases.yaml --plugin scheduler
no-budget: mutate -p policies/budget.yaml workloads.yaml
toleration-not-allowed: mutate -p policies/allowed.yaml --context context.yaml workloads.yaml
over-a-limit: mutate -p policies/defaults.yaml --context context.yaml --max-edits 1 workloads.yaml
invalid-policy: mutate -p policies/invalid.yaml workloads.yaml
missing-file: mutate -p policies/plan.yaml absent.yaml
missing-namespace: mutate -p policies/matching.yaml --context context.yaml --require-namespace workloads.yaml
unknown-flag: mutate --no-such-flag
unknown-plugin: plugin inspect no-such-plugin
no-cluster: apply -p policies/plan.yaml --kubeconfig absent workloads.yaml
