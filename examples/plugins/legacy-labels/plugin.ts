// Rewrites the affinity and spread rules that name a deprecated node label, which old charts still have.
// Each rule keeps its other parts: its operator and values, its weight, its selector or its skew.

import { mutator, type Pod, type Requirement, setting } from "podloom";

const DEPRECATED = {
  "beta.kubernetes.io/arch": "kubernetes.io/arch",
  "beta.kubernetes.io/os": "kubernetes.io/os",
  "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
  "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
  "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
};

type Renames = Map<string, string>;

const why = { reason: "the label is deprecated" };

function renameNodeRules(pod: Pod, renames: Renames): void {
  const renamed = (rule: Requirement) => ({ ...rule, key: renames.get(rule.key) ?? rule.key });
  const terms = pod.requiredNodeTerms().map((term) => term.matchExpressions);
  const old = new Map(terms.flat().flatMap((rule) => (renames.has(rule.key) ? [[JSON.stringify(rule), rule]] : [])));
  for (const [text, rule] of old) {
    // A new rule goes into every term, so only one that they all have keeps its meaning.
    if (terms.every((rules) => rules.some((other) => JSON.stringify(other) === text))) {
      pod.requireNode(renamed(rule), why);
      pod.removeNodeRule(rule, why);
    } else {
      pod.warn(`only some node terms have this rule on ${rule.key}, so rename it yourself`);
    }
  }
  for (const { weight, preference } of pod.nodePreferences()) {
    if (!preference.matchExpressions.some((rule) => renames.has(rule.key))) continue;
    pod.removeNodePreference(preference, why);
    pod.preferNode({ weight, preference: { ...preference, matchExpressions: preference.matchExpressions.map(renamed) } }, why);
  }
}

function renameTopologies(pod: Pod, renames: Renames): void {
  for (const attraction of ["affinity", "anti-affinity"] as const) {
    for (const term of pod.requiredPodTerms(attraction)) {
      const topologyKey = renames.get(term.topologyKey);
      if (!topologyKey) continue;
      pod.removePodTerm(attraction, term, why);
      pod.requirePods(attraction, { ...term, topologyKey }, why);
    }
    for (const { weight, podAffinityTerm } of pod.podPreferences(attraction)) {
      const topologyKey = renames.get(podAffinityTerm.topologyKey);
      if (!topologyKey) continue;
      pod.removePodPreference(attraction, podAffinityTerm, why);
      pod.preferPods(attraction, { weight, podAffinityTerm: { ...podAffinityTerm, topologyKey } }, why);
    }
  }
  for (const constraint of pod.spreadConstraints()) {
    const topologyKey = renames.get(constraint.topologyKey);
    if (!topologyKey) continue;
    pod.removeSpreadConstraint(constraint.topologyKey, constraint.whenUnsatisfiable, why);
    pod.addSpreadConstraint({ ...constraint, topologyKey }, why);
  }
}

export default mutator({
  grants: ["node-affinity", "pod-affinity", "topology-spread"].flatMap((grant) => [grant, `remove-${grant}`]),
  settings: { rename: setting.map(setting.string(), "Further labels, from the old key to the new.").default({}) },

  mutate(pod, { rename }) {
    const renames = new Map(Object.entries({ ...DEPRECATED, ...rename }));
    renameNodeRules(pod, renames);
    renameTopologies(pod, renames);
  },
});
