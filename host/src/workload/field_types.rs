//! The types of the fields that `plan` and `why` read. The API server has checked those of a cluster's objects, but
//! in a file a field of the wrong type must not pass for its default.

use serde_json::Value;

use super::claims::VolumeRequest;
use super::kinds;
use super::object::ObjectView;
use super::strategy::Share;
use crate::model::edit::{Path, Step};
use crate::model::journal::EditError;
use crate::model::pod::view::CONTAINER_LISTS;
use crate::model::read::{self, Read};
use crate::model::types::*;

enum FieldType {
    Flag,
    /// A whole number that is not negative.
    Count,
    /// A count, or a percentage.
    Portion,
    /// Whatever this reads.
    Typed(fn(&Value) -> Result<(), EditError>),
    Fields(&'static [(&'static str, FieldType)]),
    List(&'static FieldType),
}

use FieldType::{Count, Fields, Flag, List, Portion, Typed};

const fn typed<T: Read>() -> FieldType {
    Typed(|value| T::read(value).map(drop))
}

const TEXT: FieldType = typed::<String>();
const SELECTOR: FieldType = typed::<LabelSelector>();
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const TEXTS: FieldType =
    Typed(|map| {
        read::each_entry(map, &[], |_, text| {
            if text.is_string() { Ok(()) } else { String::read(text).map(drop) }
        })
    });
const METADATA: FieldType = Fields(&[
    ("name", TEXT),
    ("namespace", TEXT),
    ("labels", TEXTS),
    ("annotations", TEXTS),
    ("ownerReferences", List(&Fields(&[("controller", Flag)]))),
]);
const CONDITIONS: FieldType = List(&Fields(&[("status", TEXT)]));
const CONTAINER: FieldType = Fields(&[
    ("name", TEXT),
    ("restartPolicy", TEXT),
    ("resources", typed::<Resources>()),
    (
        "ports",
        List(&Fields(&[
            ("containerPort", Count),
            ("hostPort", Count),
            ("protocol", TEXT),
            ("hostIP", TEXT),
        ])),
    ),
]);
const POD_RULES: FieldType =
    Fields(&[(REQUIRED, typed::<Vec<PodTerm>>()), (PREFERRED, typed::<Vec<PodPreference>>())]);
const NODE_RULES: FieldType = Fields(&[
    (REQUIRED, Fields(&[("nodeSelectorTerms", typed::<Vec<NodeTerm>>())])),
    (PREFERRED, typed::<Vec<NodePreference>>()),
]);
const VOLUME: FieldType = Fields(&[
    ("persistentVolumeClaim", Fields(&[("claimName", TEXT)])),
    ("ephemeral", Fields(&[("volumeClaimTemplate", typed::<VolumeRequest>())])),
]);
const POD_SPEC: FieldType = Fields(&[
    (CONTAINER_LISTS[0], List(&CONTAINER)),
    (CONTAINER_LISTS[1], List(&CONTAINER)),
    ("resources", typed::<Resources>()),
    ("overhead", typed::<Amounts>()),
    ("nodeName", TEXT),
    ("nodeSelector", TEXTS),
    (
        "tolerations",
        List(&Fields(&[("key", TEXT), ("operator", TEXT), ("value", TEXT), ("effect", TEXT)])),
    ),
    (
        "affinity",
        Fields(&[
            ("nodeAffinity", NODE_RULES),
            ("podAffinity", POD_RULES),
            ("podAntiAffinity", POD_RULES),
        ]),
    ),
    ("topologySpreadConstraints", typed::<Vec<SpreadConstraint>>()),
    ("priorityClassName", TEXT),
    ("runtimeClassName", TEXT),
    ("schedulerName", TEXT),
    ("schedulingGates", List(&Fields(&[("name", TEXT)]))),
    ("hostNetwork", Flag),
    ("activeDeadlineSeconds", Count),
    ("volumes", List(&VOLUME)),
    (
        "resourceClaims",
        List(&Fields(&[("resourceClaimName", TEXT), ("resourceClaimTemplateName", TEXT)])),
    ),
]);
const TEMPLATE: FieldType = Fields(&[("metadata", METADATA), ("spec", POD_SPEC)]);
const RESIZES: FieldType = List(&Fields(&[
    ("resources", typed::<Resources>()),
    ("allocatedResources", typed::<Amounts>()),
]));
const POD: FieldType = Fields(&[
    ("spec", POD_SPEC),
    (
        "status",
        Fields(&[
            ("phase", TEXT),
            ("conditions", CONDITIONS),
            ("containerStatuses", RESIZES),
            ("initContainerStatuses", RESIZES),
        ]),
    ),
]);
const BOUNDS: FieldType =
    Fields(&[("maxSurge", Portion), ("maxUnavailable", Portion), ("partition", Count)]);
const STRATEGY: FieldType =
    Fields(&[("type", TEXT), ("rollingUpdate", BOUNDS), ("canary", BOUNDS)]);
/// What stands beside a template.
const COUNTS: FieldType = Fields(&[("replicas", Count), ("parallelism", Count)]);
const WORKLOAD: FieldType = Fields(&[
    (
        "spec",
        Fields(&[
            ("selector", SELECTOR),
            ("paused", Flag),
            ("suspend", Flag),
            ("strategy", STRATEGY),
            ("updateStrategy", STRATEGY),
            ("ordinals", Fields(&[("start", Count)])),
            ("volumeClaimTemplates", typed::<Vec<VolumeRequest>>()),
        ]),
    ),
    ("status", Fields(&[("desiredNumberScheduled", Count), ("conditions", CONDITIONS)])),
]);
/// What the readers of the other kinds do not check themselves.
const OTHERS: [(&str, FieldType); 8] = [
    (
        "Node",
        Fields(&[
            ("spec", Fields(&[("unschedulable", Flag)])),
            ("status", Fields(&[("conditions", CONDITIONS)])),
        ]),
    ),
    (
        "PriorityClass",
        Fields(&[("value", typed::<i32>()), ("globalDefault", Flag), ("preemptionPolicy", TEXT)]),
    ),
    (
        "PodDisruptionBudget",
        Fields(&[(
            "spec",
            Fields(&[
                ("selector", SELECTOR),
                ("minAvailable", Portion),
                ("maxUnavailable", Portion),
            ]),
        )]),
    ),
    (
        "PersistentVolume",
        Fields(&[("spec", Fields(&[("volumeMode", TEXT), ("csi", Fields(&[("driver", TEXT)]))]))]),
    ),
    ("PersistentVolumeClaim", Fields(&[("spec", Fields(&[("volumeMode", TEXT)]))])),
    (
        "StorageClass",
        Fields(&[("volumeBindingMode", TEXT), ("allowedTopologies", List(&Fields(&[])))]),
    ),
    (
        "CSIDriver",
        Fields(&[("spec", Fields(&[("attachRequired", Flag), ("storageCapacity", Flag)]))]),
    ),
    ("ConfigMap", Fields(&[("data", TEXTS)])),
];

impl FieldType {
    fn check(&self, value: &Value) -> Result<(), EditError> {
        let expect = |is_met: bool, what: &str| {
            let cause = || format!("expected {what}, found {value}");
            is_met
                .then_some(())
                .ok_or_else(|| EditError::Malformed { path: Path::default(), cause: cause() })
        };
        match self {
            _ if value.is_null() => Ok(()),
            Flag => expect(value.is_boolean(), "true or false, with no quotes"),
            Count => expect(value.is_u64(), "a whole number that is not negative, with no quotes"),
            Portion => {
                expect(Share::of(value).is_some(), "a whole number with no quotes, or a percentage")
            }
            Typed(read) => read(value),
            List(item) => read::each_item(value, &[], |one| item.check(one)),
            Fields(fields) => read::each_entry(value, &[], |key, one| {
                fields
                    .iter()
                    .find(|(name, _)| *name == key)
                    .map_or(Ok(()), |(_, field)| field.check(one))
            }),
        }
    }

    fn check_at(&self, object: &Value, path: &[Step]) -> Result<(), EditError> {
        let path = Path(path.to_vec());
        path.get(object).map_or(Ok(()), |value| self.check(value)).map_err(|error| match error {
            EditError::Malformed { path: inner, cause } => {
                EditError::Malformed { path: path.join(&inner), cause }
            }
            other => other,
        })
    }
}

/// A template, and the number of its pods.
pub fn check_template(object: &Value, template: &Path) -> Result<(), EditError> {
    let Some((_, above)) = template.0.split_last() else { return Ok(()) };
    COUNTS.check_at(object, above)?;
    TEMPLATE.check_at(object, &template.0)
}

/// The templates of a kind that only a policy declares are left to [`check_template`].
pub fn check_object(view: ObjectView) -> Result<(), EditError> {
    read::with_field(view.object, &["metadata"], |metadata| METADATA.check(metadata))?;
    if view.is_pod() {
        return POD.check(view.object);
    } else if let Some(kind) = kinds::known(view.api_version, view.kind) {
        WORKLOAD.check(view.object)?;
        return check_template(view.object, &Path::of(kind.template));
    }
    let group = kinds::group(view.api_version);
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let known = OTHERS.iter().find(|(kind, _)| is_built_in && *kind == view.kind);
    known.map_or(Ok(()), |(_, fields)| fields.check(view.object))
}
