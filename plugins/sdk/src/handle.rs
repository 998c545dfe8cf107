//! The handles that a plugin gets. In a component each method calls the host; in a native test it
//! calls the same rules directly.

#[cfg(not(target_arch = "wasm32"))]
use crate::model::{journal::EditError, node::NodeDraft, pod::PodDraft};
use crate::*;
#[cfg(target_arch = "wasm32")]
use crate::{guest, model::wire::Wire};

/// A pod template, or a Pod.
///
/// Reads include the edits made so far. The host merges and validates each edit; one that lacks its
/// grant, or that the API server would refuse, fails the plugin and drops all its edits. `reason` is a
/// short phrase that `podloom explain` shows beside the field.
pub struct Pod<'a>(
    #[cfg(target_arch = "wasm32")] pub(crate) &'a guest::pods::Pod,
    #[cfg(not(target_arch = "wasm32"))] pub(crate) Native<'a, PodDraft>,
);

/// A Node. Edits follow the same rules as those of a [`Pod`].
pub struct Node<'a>(
    #[cfg(target_arch = "wasm32")] pub(crate) &'a guest::nodes::Node,
    #[cfg(not(target_arch = "wasm32"))] pub(crate) Native<'a, NodeDraft>,
);

/// A draft, and the first fault: where the sandbox would have trapped.
#[cfg(not(target_arch = "wasm32"))]
pub(crate) struct Native<'a, Draft> {
    pub draft: &'a mut Draft,
    pub fault: &'a std::cell::OnceCell<EditError>,
}

#[cfg(not(target_arch = "wasm32"))]
fn keep_first_error<T: Default>(
    first: &std::cell::OnceCell<EditError>,
    result: Result<T, EditError>,
) -> T {
    result.unwrap_or_else(|fault| {
        first.get_or_init(|| fault);
        T::default()
    })
}

/// `name: Type => expression` gives an argument's form for the generated bindings.
macro_rules! methods {
    ($(
        $(#[$doc:meta])*
        fn $name:ident(self: $self:ty $(, $arg:ident: $type:ty $(=> $lowered:expr)?)*) $(-> $result:ty)?;
    )*) => {$(
        $(#[$doc])*
        #[allow(clippy::needless_arbitrary_self_type, reason = "one rule serves reads and edits")]
        #[cfg_attr(feature = "places", track_caller)]
        pub fn $name(self: $self $(, $arg: $type)*) $(-> $result)? {
            #[cfg(all(target_arch = "wasm32", feature = "places"))]
            guest::mark(std::panic::Location::caller());
            #[cfg(target_arch = "wasm32")]
            {
                $($(let $arg = $lowered;)?)*
                Wire::lift(self.0.$name($($arg),*))
            }
            #[cfg(not(target_arch = "wasm32"))]
            keep_first_error(self.0.fault, self.0.draft.$name($($arg),*))
        }
    )*};
}

impl Pod<'_> {
    methods! {
        /// The object that holds the template.
        fn workload(self: &Self) -> Workload;
        /// Its kind alone. The host can reuse a call that reads no name for other workloads.
        fn workload_kind(self: &Self) -> String;
        /// The labels of the workload itself. For a Pod, those of its top-level owner.
        fn workload_labels(self: &Self) -> Labels;
        /// The annotations of the workload itself, without copies of the object and revision counters.
        fn workload_annotations(self: &Self) -> Labels;
        /// The workload's namespace, with its labels and annotations where the host knows them.
        fn namespace(self: &Self) -> Namespace;
        /// The object's top-level controller.
        fn owner(self: &Self) -> Option<Owner>;
        /// Selects this workload's pods: its own selector, or the labels that all its pods share.
        fn selector(self: &Self) -> Option<LabelSelector>;
        /// The pod's labels.
        fn labels(self: &Self) -> Labels;
        /// Whether the workload may find its pods by this label, so that [`Pod::set_label`] cannot change it.
        fn label_is_fixed(self: &Self, key: &str) -> bool;
        /// The pod's annotations, without those that hold a copy of the whole object.
        fn annotations(self: &Self) -> Labels;
        /// `spec.os.name`. [`Pod::node_rules`] also reads the other ways to ask for an OS.
        fn os(self: &Self) -> Option<String>;
        /// `spec.nodeName`.
        fn node_name(self: &Self) -> Option<String>;
        /// Whether the node is already decided, so that selector, affinity, spread and gate edits do nothing.
        fn placement_is_fixed(self: &Self) -> bool;
        /// `spec.runtimeClassName`.
        fn runtime_class(self: &Self) -> Option<String>;
        /// The node selector of that class, where the host knows the class.
        fn runtime_class_selector(self: &Self) -> Labels;
        /// `spec.priorityClassName`.
        fn priority_class(self: &Self) -> Option<String>;
        /// Whether the pod's class is known to be a global default, which a Pod gets by naming none.
        fn priority_class_is_default(self: &Self) -> bool;
        /// `spec.priority`, which the API server derives from the class.
        fn priority(self: &Self) -> Option<i32>;
        /// `spec.preemptionPolicy`.
        fn preemption_policy(self: &Self) -> Option<String>;
        /// `spec.schedulerName`.
        fn scheduler_name(self: &Self) -> Option<String>;
        /// The names in `spec.schedulingGates`.
        fn scheduling_gates(self: &Self) -> Vec<String>;
        /// `spec.tolerations`.
        fn tolerations(self: &Self) -> Vec<Toleration>;
        /// Those of a Pod's tolerations that Kubernetes or its runtime class added. Empty for a template.
        fn added_tolerations(self: &Self) -> Vec<Toleration>;
        /// `spec.nodeSelector`.
        fn node_selector(self: &Self) -> Labels;
        /// The required node affinity: a node must match one of these terms, if there are any.
        fn required_node_terms(self: &Self) -> Vec<NodeTerm>;
        /// The preferred node affinity.
        fn node_preferences(self: &Self) -> Vec<NodePreference>;
        /// The required pod affinity or anti-affinity.
        fn required_pod_terms(self: &Self, attraction: Attraction => attraction.lower()) -> Vec<PodTerm>;
        /// The preferred pod affinity or anti-affinity.
        fn pod_preferences(self: &Self, attraction: Attraction => attraction.lower()) -> Vec<PodPreference>;
        /// `spec.topologySpreadConstraints`.
        fn spread_constraints(self: &Self) -> Vec<SpreadConstraint>;
        /// Init containers and sidecars in their order, then app containers.
        fn containers(self: &Self) -> Vec<Container>;
        /// The ports of all containers.
        fn ports(self: &Self) -> Vec<Port>;
        /// The names and types of the volumes, with a StatefulSet's claims and without each Pod's token volume.
        fn volumes(self: &Self) -> Vec<Volume>;
        /// Those of `hostNetwork`, `hostPID` and `hostIPC` that are true.
        fn host_namespaces(self: &Self) -> Vec<String>;
        /// The amounts that this policy has given a running workload's container, then those that it gave just
        /// before. [`Pod::containers`] shows neither. Give such an amount again to restart nothing.
        fn earlier_resources(self: &Self, container: &str) -> Vec<Resources>;
        /// The pod-level `spec.resources`, as written.
        fn pod_resources(self: &Self) -> Resources;
        /// False when the cluster is known to drop pod-level resources.
        fn pod_resources_supported(self: &Self) -> bool;
        /// What the containers need together, counted as the scheduler does.
        fn aggregate_resources(self: &Self) -> Resources;
        /// For each resource, the greater of the aggregate and the pod-level value.
        fn effective_resources(self: &Self) -> Resources;
        /// `spec.overhead`.
        fn overhead(self: &Self) -> Amounts;
        /// `Guaranteed`, `Burstable` or `BestEffort`.
        fn qos_class(self: &Self) -> String;
        /// `spec.resourceClaims`.
        fn resource_claims(self: &Self) -> Vec<ResourceClaim>;
        /// The names of the claims that a container uses.
        fn container_claims(self: &Self, container: &str) -> Vec<String>;
        /// `NotRequired` or `RestartContainer`, for a container's `cpu` or `memory`.
        fn resize_policy(self: &Self, container: &str, name: &str) -> String;
        /// In seconds. It is 30 for a pod that states none.
        fn termination_grace_period(self: &Self) -> i64;
        /// The workload's replicas, or its HorizontalPodAutoscaler's minimum. `None` for a kind that has none.
        ///
        /// For this read and the next three, a running workload keeps its answer until it is next deployed.
        fn replicas(self: &Self) -> Option<i32>;
        /// The `os/arch` values that every image of the pod has. `None` when one image cannot be read.
        fn platforms(self: &Self) -> Option<Vec<String>>;
        /// The same for one of the pod's images.
        fn image_platforms(self: &Self, image: &str) -> Option<Vec<String>>;
        /// Whether some node or pool could take the pod if it also selected these labels and had these
        /// tolerations. Nodes are taken to be empty. `None` when the host cannot tell.
        fn could_run(
            self: &Self, labels: &Labels => &labels.clone().lower(),
            tolerations: &[Toleration] => &tolerations.to_vec().lower()
        ) -> Option<bool>;

        /// Sets or removes the runtime class, and drops what derived from the old one. Grant `runtime-class`.
        fn set_runtime_class(self: &mut Self, name: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str);
        /// Sets or removes the priority class, and drops what derived from the old one. Grant `priority-class`.
        fn set_priority_class(self: &mut Self, name: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str);
        /// Sets or removes the scheduler; `default-scheduler` counts as unset. Grant `scheduler-name`.
        fn set_scheduler_name(self: &mut Self, name: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str);
        /// Adds a gate. Grant `scheduling-gates`.
        fn add_scheduling_gate(self: &mut Self, name: &str, reason: &str);
        /// Removes a gate. Grant `scheduling-gates`.
        fn remove_scheduling_gate(self: &mut Self, name: &str, reason: &str);
        /// Adds a toleration unless one of the pod's covers it. It replaces a Pod's
        /// [default](defaults::eviction_tolerations) for the same taint. Grant `tolerations`.
        fn add_toleration(self: &mut Self, toleration: &Toleration => &toleration.clone().lower(), reason: &str);
        /// Removes every equal toleration. Grant `remove-tolerations`.
        fn remove_toleration(self: &mut Self, toleration: &Toleration => &toleration.clone().lower(), reason: &str);
        /// Sets or removes one key of the node selector. With `Keep`, a label that the pod's other
        /// [rules](Pod::node_rules) exclude is not set. Grant `node-selector`.
        fn set_node_selector(
            self: &mut Self, key: &str, value: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str
        );
        /// ANDs a rule into every required node term, of which there may be 128. Grant `node-affinity`.
        fn require_node(self: &mut Self, requirement: &Requirement => &requirement.clone().lower(), reason: &str);
        /// Adds a node preference; `if_set` decides the weight of one that is there. Grant `node-affinity`.
        fn prefer_node(
            self: &mut Self, preference: &NodePreference => &preference.clone().lower(),
            if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Adds a required pod term. Grant `pod-affinity`.
        fn require_pods(
            self: &mut Self, attraction: Attraction => attraction.lower(),
            term: &PodTerm => &term.clone().lower(), reason: &str
        );
        /// Adds a preferred pod term; `if_set` decides the weight of one that is there. Grant `pod-affinity`.
        fn prefer_pods(
            self: &mut Self, attraction: Attraction => attraction.lower(),
            preference: &PodPreference => &preference.clone().lower(), if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Adds a constraint; `if_set` decides between two with the same topology key and
        /// `whenUnsatisfiable`. Grant `topology-spread`.
        fn add_spread_constraint(
            self: &mut Self, constraint: &SpreadConstraint => &constraint.clone().lower(),
            if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Removes a rule from every required node term. If that empties a term, which should then admit
        /// every node, the whole required affinity goes. Grant `remove-node-affinity`.
        fn remove_node_rule(self: &mut Self, requirement: &Requirement => &requirement.clone().lower(), reason: &str);
        /// Removes the node preferences for this term. Grant `remove-node-affinity`.
        fn remove_node_preference(self: &mut Self, term: &NodeTerm => &term.clone().lower(), reason: &str);
        /// Removes a required pod term. Grant `remove-pod-affinity`.
        fn remove_pod_term(
            self: &mut Self, attraction: Attraction => attraction.lower(),
            term: &PodTerm => &term.clone().lower(), reason: &str
        );
        /// Removes the pod preferences for this term. Grant `remove-pod-affinity`.
        fn remove_pod_preference(
            self: &mut Self, attraction: Attraction => attraction.lower(),
            term: &PodTerm => &term.clone().lower(), reason: &str
        );
        /// Removes the constraint that has this pair. Grant `remove-topology-spread`.
        fn remove_spread_constraint(self: &mut Self, topology_key: &str, when_unsatisfiable: &str, reason: &str);
        /// Sets or removes one pod-level amount, such as `500m`. Grant `pod-resources`.
        fn set_pod_resource(
            self: &mut Self, bound: Bound => bound.lower(), name: &str, amount: Option<&str>,
            if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Removes the pod-level block. Grant `pod-resources`.
        fn clear_pod_resources(self: &mut Self, reason: &str);
        /// Sets or removes one amount of a container. Grant `container-resources`.
        fn set_container_resource(
            self: &mut Self, container: &str, bound: Bound => bound.lower(), name: &str, amount: Option<&str>,
            if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Adds a claim for devices; `if_set` decides between two of one name. Grant `resource-claims`.
        fn add_resource_claim(
            self: &mut Self, claim: &ResourceClaim => &claim.clone().lower(),
            if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Gives a container the devices of one of the pod's claims. Grant `resource-claims`.
        fn use_resource_claim(self: &mut Self, container: &str, name: &str, reason: &str);
        /// Removes a claim from the pod and from its containers. Grant `remove-resource-claims`.
        fn remove_resource_claim(self: &mut Self, name: &str, reason: &str);
        /// Sets `NotRequired` or `RestartContainer` for a container's `cpu` or `memory`. Grant `resize-policy`.
        fn set_resize_policy(
            self: &mut Self, container: &str, name: &str, policy: &str, if_set: IfSet => if_set.lower(), reason: &str
        );
        /// Sets the grace period; the default of 30 counts as unset. Grant `termination-grace-period`.
        fn set_termination_grace_period(self: &mut Self, seconds: i64, if_set: IfSet => if_set.lower(), reason: &str);
        /// Sets or removes a label that the workload does not select by. Grant `labels:PREFIX`.
        fn set_label(self: &mut Self, key: &str, value: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str);
        /// Sets or removes an annotation. Grant `annotations:PREFIX`.
        fn set_annotation(
            self: &mut Self, key: &str, value: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str
        );
        /// A remark that `podloom explain` shows.
        fn note(self: &mut Self, text: &str);
        /// A remark that the user always sees.
        fn warn(self: &mut Self, text: &str);
    }
}

impl Pod<'_> {
    /// What the pod requires of a node's labels, whether by `os`, selector, required affinity or runtime class.
    pub fn node_rules(&self) -> NodeRules {
        NodeRules {
            os: self.os(),
            selector: self.node_selector(),
            terms: self.required_node_terms(),
            class_selector: self.runtime_class_selector(),
        }
    }

    /// The amounts that a LimitRange filled into a Pod's containers. A template has none.
    pub fn limit_range_defaults(&self) -> defaults::LimitRangeDefaults {
        let annotations = if self.workload().is_pod { self.annotations() } else { Labels::new() };
        let text = annotations.get(model::limit_range::ANNOTATION);
        defaults::LimitRangeDefaults::parse(text.map_or("", String::as_str))
    }
}

impl Node<'_> {
    methods! {
        /// The node's name.
        fn name(self: &Self) -> String;
        /// The NodePolicy that runs this plugin.
        fn policy(self: &Self) -> String;
        /// Whether the node is joining, rather than already serving.
        fn is_new(self: &Self) -> bool;
        /// The node's labels.
        fn labels(self: &Self) -> Labels;
        /// The node's annotations.
        fn annotations(self: &Self) -> Labels;
        /// `spec.taints`.
        fn taints(self: &Self) -> Vec<Taint>;
        /// `status.conditions`.
        fn conditions(self: &Self) -> Vec<Condition>;
        /// Changes with each reboot. Empty until the kubelet reports one.
        fn boot_id(self: &Self) -> String;
        /// `status.allocatable`.
        fn allocatable(self: &Self) -> Amounts;
        /// The text fields of `status.nodeInfo`, such as `architecture` and `kernelVersion`.
        fn system_info(self: &Self) -> Labels;
        /// The pods bound to the node.
        fn pods(self: &Self) -> Vec<Resident>;
        /// The tolerations of a DaemonSet's pods, if the host knows that DaemonSet.
        fn daemon_set_tolerations(self: &Self, namespace: &str, name: &str) -> Option<Vec<Toleration>>;

        /// Adds a taint unless the node has one with its key and effect. Grant `taints`.
        fn add_taint(self: &mut Self, taint: &Taint => &taint.clone().lower(), reason: &str);
        /// Removes a taint after all plugins have run, unless one waits or fails. Grant `remove-taints`.
        fn release_taint(self: &mut Self, taint: &Taint => &taint.clone().lower(), reason: &str);
        /// Keeps every taint from being released. A node with one of `taints` is listed as gated.
        fn wait_for(self: &mut Self, what: &str, taints: &[Taint] => &taints.to_vec().lower());
        /// Sets or removes a label. Grant `labels:PREFIX`.
        fn set_label(self: &mut Self, key: &str, value: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str);
        /// Sets or removes an annotation. Grant `annotations:PREFIX`.
        fn set_annotation(
            self: &mut Self, key: &str, value: Option<&str>, if_set: IfSet => if_set.lower(), reason: &str
        );
        /// A remark that `podloom explain` shows.
        fn note(self: &mut Self, text: &str);
        /// A remark for stderr, or for the policy's status.
        fn warn(self: &mut Self, text: &str);
    }
}
