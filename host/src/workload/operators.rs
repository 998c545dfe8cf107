//! Where common operators take their pods' scheduling fields. Only hints use this: a policy edits
//! such a kind once it declares it.

/// Paths, each with the fields that the kind's CRD accepts there.
pub type Places = &'static [(&'static str, &'static [&'static str])];

const SELECTOR: &str = "nodeSelector";
const TOLERATIONS: &str = "tolerations";
const AFFINITY: &str = "affinity";
const SPREAD: &str = "topologySpreadConstraints";
const PRIORITY: &str = "priorityClassName";
const SCHEDULER: &str = "schedulerName";

const STRIMZI: &[&str] = &[TOLERATIONS, AFFINITY, SPREAD, PRIORITY, SCHEDULER];
const BATCH: &[&str] = &[SELECTOR, TOLERATIONS, AFFINITY, SCHEDULER];
const KUBEVIRT: &[&str] = &[SELECTOR, TOLERATIONS, AFFINITY, SPREAD, PRIORITY, SCHEDULER];
const KSERVE: &[&str] =
    &[SELECTOR, TOLERATIONS, AFFINITY, SPREAD, PRIORITY, "runtimeClassName", SCHEDULER];

const KNOWN: &[(&str, &[&str], Places)] = &[
    (
        "monitoring.coreos.com",
        &["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"],
        &[("spec", &[SELECTOR, TOLERATIONS, AFFINITY, SPREAD, PRIORITY])],
    ),
    (
        "kafka.strimzi.io",
        &["Kafka"],
        &[
            ("spec.kafka.template?.pod?", STRIMZI),
            ("spec.zookeeper.template?.pod?", STRIMZI),
            ("spec.entityOperator.template?.pod?", STRIMZI),
            ("spec.cruiseControl.template?.pod?", STRIMZI),
            ("spec.kafkaExporter.template?.pod?", STRIMZI),
        ],
    ),
    (
        "kafka.strimzi.io",
        &["KafkaNodePool", "KafkaConnect", "KafkaBridge", "KafkaMirrorMaker2"],
        &[("spec.template?.pod?", STRIMZI)],
    ),
    (
        "postgresql.cnpg.io",
        &["Cluster"],
        &[("spec", &[SPREAD, PRIORITY, SCHEDULER]), ("spec.affinity?", &[SELECTOR, TOLERATIONS])],
    ),
    ("acid.zalan.do", &["postgresql"], &[("spec", &[TOLERATIONS])]),
    (
        "sparkoperator.k8s.io",
        &["SparkApplication"],
        &[("spec.driver", BATCH), ("spec.executor", BATCH)],
    ),
    (
        "sparkoperator.k8s.io",
        &["ScheduledSparkApplication"],
        &[("spec.template.driver", BATCH), ("spec.template.executor", BATCH)],
    ),
    (
        "argoproj.io",
        &["Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate"],
        &[("spec", BATCH)],
    ),
    ("argoproj.io", &["CronWorkflow"], &[("spec.workflowSpec", BATCH)]),
    (
        "kubevirt.io",
        &["VirtualMachine", "VirtualMachineInstanceReplicaSet"],
        &[("spec.template.spec", KUBEVIRT)],
    ),
    ("kubevirt.io", &["VirtualMachineInstance"], &[("spec", KUBEVIRT)]),
    (
        "pool.kubevirt.io",
        &["VirtualMachinePool"],
        &[("spec.virtualMachineTemplate.spec.template.spec", KUBEVIRT)],
    ),
    (
        "serving.kserve.io",
        &["InferenceService"],
        &[("spec.predictor", KSERVE), ("spec.transformer", KSERVE), ("spec.explainer", KSERVE)],
    ),
];

pub fn pod_specs(group: &str, kind: &str) -> Option<Places> {
    let listed = KNOWN.iter().find(|(of, kinds, _)| *of == group && kinds.contains(&kind));
    listed.map(|(_, _, places)| *places)
}
