# A patch for the ConfigMap argocd-cm. With it, a sync wave waits until its policies are in force.
data:
  resource.customizations.health.podloom.dev_SchedulingPolicy: &check |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, halted = conditions.Ready, conditions.Halted
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for podloom to load the policy"}
    elseif ready.status ~= "True" then
      local is_passing = ready.reason == "Loading" or ready.reason == "Registering"
      return {status = is_passing and "Progressing" or "Degraded", message = ready.message}
    elseif halted ~= nil and halted.status == "True" then
      -- The policy is still in force, and a later wave may hold the mend for the workload that failed.
      return {status = "Healthy", message = "The rollout is halted: " .. halted.message}
    end
    return {status = "Healthy", message = "The policy is in force"}
  resource.customizations.health.podloom.dev_NodePolicy: *check
