// Uses each shape of argument, result and setting that the SDK has. The other probes do so too.

import { Denied, Failed, mutator, type Pod, Quantity, setting, type Values } from "podloom";

const pool = setting.object({
  name: setting.string(),
  weight: setting.integer("Its weight.", { minimum: 1 }).default(7),
});

const settings = {
  act: setting.choice(["edit", "strip", "look", "ask", "fail", "raise", "misuse", "raise-early", "compute", "no-grant", "bad-label", "loop"]),
  a: setting.quantity().default(Quantity.of(0)),
  op: setting.string().default(""),
  b: setting.quantity().default(Quantity.of(0)),
  sparePools: setting.list(pool, "Pools to prefer.").default([]),
  labels: setting.map(setting.string(), "A node selector.").default({}),
  seconds: setting.integer().optional(),
};

function giveUp(act: string): never {
  throw new RangeError(`the author's own words about ${act}`);
}

function spin(turns: number): void {
  while (turns) turns++;
}

function misbehave(pod: Pod, act: string): void {
  console.log("the last words");
  if (act === "no-grant") pod.setRuntimeClass("runc");
  if (act === "bad-label") {
    for (const value of ["fine", "not a value"]) pod.setNodeSelector("pool", value, { ifSet: "replace" });
  }
  if (act === "loop") spin(1);
  giveUp(act);
}

function compute({ a, op, b }: Values<typeof settings>): unknown {
  const whole = Number(b.millis / 1000n);
  const operations: Record<string, () => unknown> = {
    "": () => a,
    "+": () => a.plus(b),
    "-": () => a.minus(b),
    "*": () => a.times(whole),
    "/": () => a.dividedBy(whole),
    percent: () => a.plusPercent(whole),
    ceil: () => a.ceil(),
    step: () => a.roundUpTo(b),
    cmp: () => (a < b ? -1 : a.compare(b)),
  };
  return operations[op]?.();
}

function edit(pod: Pod, { sparePools, labels, seconds }: Values<typeof settings>): void {
  pod.addToleration({ key: "a", operator: "Exists", effect: "NoExecute", tolerationSeconds: seconds });
  for (const [key, value] of Object.entries(labels)) {
    pod.setNodeSelector(key, value, { ifSet: "replace", reason: "asked for" });
  }
  for (const { name, weight } of sparePools) {
    pod.preferNode({ weight, preference: { matchExpressions: [{ key: "pool", operator: "In", values: [name] }] } });
  }
  pod.requirePods("anti-affinity", { topologyKey: "host", labelSelector: { matchLabels: { app: "web" } } });
  pod.addSpreadConstraint({ topologyKey: "zone", maxSkew: 2, whenUnsatisfiable: "DoNotSchedule" });
  pod.setContainerResource("app", "limit", "memory", Quantity.of("512Mi").times(2));
}

export default mutator({
  grants: [
    ...["tolerations", "remove-tolerations", "node-selector", "node-affinity", "pod-affinity"],
    ...["remove-pod-affinity", "topology-spread", "container-resources", "annotations:"],
    ...["resource-claims", "termination-grace-period"],
  ],
  settings,

  validate({ act }) {
    if (act === "raise-early") giveUp(act);
  },

  mutate(pod, values) {
    if (values.act === "edit") {
      edit(pod, values);
    } else if (values.act === "strip") {
      for (const toleration of pod.tolerations()) pod.removeToleration(toleration);
      for (const term of pod.requiredPodTerms("anti-affinity")) pod.removePodTerm("anti-affinity", term);
      pod.setNodeSelector("old", null, { ifSet: "replace" });
    } else if (values.act === "look") {
      const seen = [pod.workload().kind, pod.containers()[0]?.resources.requests.cpu, pod.os() ?? "no os"];
      pod.setAnnotation("seen", [...seen, pod.ports()[0]?.containerPort].join(" "));
    } else if (values.act === "ask") {
      const tries = [[], [{ key: "a", operator: "Exists" }]];
      const fits = tries.map((more) => (pod.couldRun({ pool: "a" }, more) ? "yes" : "no"));
      pod.setAnnotation("seen", [pod.replicas(), ...(pod.platforms() ?? []), ...fits].join(" "));
      pod.setTerminationGracePeriod(90);
      pod.addResourceClaim({ name: "gpu", resourceClaimTemplateName: "one" });
    } else if (values.act === "fail") {
      throw new Failed("it gave up");
    } else if (values.act === "misuse") {
      pod.setNodeSelector("pool", 5 as unknown as string);
    } else if (values.act === "compute") {
      throw new Denied(`[${compute(values)}]`);
    } else {
      misbehave(pod, values.act);
    }
  },
});
