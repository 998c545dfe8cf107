//! The host's side of `wit/`: each import goes to the draft that the call is about.

use serde_json::Value;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime::{Engine, ResourceLimiter, Result, bail};

use super::clues::CallSite;
use super::failure::PastMemoryCap;
use super::subject::Subject;
use super::transcript::Transcript;
use crate::model::types::*;
use crate::model::wire::{Wire, mirror};

wasmtime::component::bindgen!({
    path: "vendor/wit/v1",
    inline: "
        package podloom:host;
        world host {
            import podloom:plugin/diagnostics@1.2.0;
            import podloom:plugin/pods@1.2.0;
            import podloom:plugin/nodes@1.2.0;
        }
    ",
    world: "podloom:host/host",
    imports: { default: trappable },
    additional_derives: [Hash, serde::Serialize, serde::Deserialize],
});

use podloom::plugin::diagnostics;
pub use podloom::plugin::{nodes, pods, types};

mirror!();

/// For one component. All its memories count towards the one cap.
pub const MAX_MEMORIES: u32 = 4;
pub const MAX_TABLES: u32 = 4;
pub const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_OUTPUT_BYTES: usize = 8 << 10;

/// The state of one call.
#[derive(Default)]
pub struct Call {
    pub subject: Subject,
    pub memory_cap: usize,
    pub memory_used: usize,
    /// How many ticks it has been running for.
    pub ticks: u64,
    pub output: Vec<u8>,
    pub call_site: CallSite,
    /// WASI's monotonic clock, which only sleeping moves.
    pub nanos: u64,
    pub random_state: u64,
    /// Absent where the call is not to be reused.
    pub transcript: Option<Transcript>,
}

pub fn linker(engine: &Engine) -> Result<Linker<Call>> {
    let mut linker = Linker::new(engine);
    Host_::add_to_linker::<_, HasSelf<_>>(&mut linker, |call| call)?;
    Ok(linker)
}

impl Call {
    /// Keeps the end, where a panic or a traceback is.
    pub fn print(&mut self, bytes: &[u8]) {
        self.output.extend(&bytes[bytes.len().saturating_sub(MAX_OUTPUT_BYTES)..]);
        self.output.drain(..self.output.len().saturating_sub(MAX_OUTPUT_BYTES));
    }

    fn grow(&mut self, bytes: usize) -> Result<bool> {
        self.memory_used = self.memory_used.saturating_add(bytes);
        if self.memory_used > self.memory_cap {
            return Err(PastMemoryCap.into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for Call {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}

impl types::Host for Call {}
impl pods::Host for Call {}
impl nodes::Host for Call {}

impl diagnostics::Host for Call {
    fn print(&mut self, text: String) -> Result<()> {
        Call::print(self, text.as_bytes());
        Ok(())
    }

    fn at(&mut self, file: String, line: u32) -> Result<()> {
        self.call_site = CallSite::At { file, line };
        Ok(())
    }
}

/// Forwards methods to the draft. `=> expression` gives a lifted argument as the draft takes it. `$by_name` is
/// for a plugin that is no component.
macro_rules! forward {
    ($host:path, $by_name:ident, $draft:ident, $resource:ty; $(
        fn $name:ident($($arg:ident: $type:ty $(=> $passed:expr)?),*) -> $result:ty;
    )*) => {
        impl $host for Call {
            $(fn $name(
                &mut self,
                _: Resource<$resource>,
                $($arg: <$type as Wire>::Form),*
            ) -> Result<<$result as Wire>::Form> {
                let transcript = self.transcript.as_mut().filter(|transcript| transcript.is_open());
                let transcript = transcript.map(|open| (open, Transcript::size_of(($(&$arg,)*))));
                $(let $arg = <$type>::lift($arg);)*
                let import = move |subject: &mut Subject| {
                    $($(let $arg = $passed;)?)*
                    Ok(subject.$draft()?.$name($($arg),*)?.lower())
                };
                let answer = import(&mut self.subject)?;
                if let Some((transcript, bytes)) = transcript {
                    transcript.add(import, bytes, &answer);
                }
                self.call_site.move_on();
                Ok(answer)
            })*

            fn drop(&mut self, _: Resource<$resource>) -> Result<()> {
                Ok(())
            }
        }

        pub fn $by_name(call: &mut Call, method: &str, args: Vec<Value>) -> Result<Value> {
            let mut args = args.into_iter();
            match method {
                $(stringify!($name) => {
                    $(let $arg = serde_json::from_value(args.next().unwrap_or_default())?;)*
                    let answer = <Call as $host>::$name(call, Resource::new_own(0), $($arg),*);
                    Ok(serde_json::to_value(answer?)?)
                })*
                _ => bail!("it called `{method}`, which this podloom does not have"),
            }
        }
    };
}

type Text = Option<String>;

forward! {
    pods::HostPod, call_pod_method, pod, pods::Pod;
    fn workload() -> Workload;
    fn workload_kind() -> String;
    fn workload_labels() -> Labels;
    fn workload_annotations() -> Labels;
    fn namespace() -> Namespace;
    fn owner() -> Option<Owner>;
    fn selector() -> Option<LabelSelector>;
    fn labels() -> Labels;
    fn annotations() -> Labels;
    fn label_is_fixed(key: String => &key) -> bool;
    fn os() -> Text;
    fn node_name() -> Text;
    fn placement_is_fixed() -> bool;
    fn runtime_class() -> Text;
    fn runtime_class_selector() -> Labels;
    fn priority_class() -> Text;
    fn priority_class_is_default() -> bool;
    fn priority() -> Option<i32>;
    fn preemption_policy() -> Text;
    fn scheduler_name() -> Text;
    fn scheduling_gates() -> Vec<String>;
    fn tolerations() -> Vec<Toleration>;
    fn added_tolerations() -> Vec<Toleration>;
    fn node_selector() -> Labels;
    fn required_node_terms() -> Vec<NodeTerm>;
    fn node_preferences() -> Vec<NodePreference>;
    fn required_pod_terms(attraction: Attraction) -> Vec<PodTerm>;
    fn pod_preferences(attraction: Attraction) -> Vec<PodPreference>;
    fn spread_constraints() -> Vec<SpreadConstraint>;
    fn containers() -> Vec<Container>;
    fn ports() -> Vec<Port>;
    fn volumes() -> Vec<Volume>;
    fn host_namespaces() -> Vec<String>;
    fn earlier_resources(container: String => &container) -> Vec<Resources>;
    fn pod_resources() -> Resources;
    fn pod_resources_supported() -> bool;
    fn aggregate_resources() -> Resources;
    fn effective_resources() -> Resources;
    fn overhead() -> Amounts;
    fn qos_class() -> String;
    fn resource_claims() -> Vec<ResourceClaim>;
    fn container_claims(container: String => &container) -> Vec<String>;
    fn resize_policy(container: String => &container, name: String => &name) -> String;
    fn termination_grace_period() -> i64;
    fn replicas() -> Option<i32>;
    fn platforms() -> Option<Vec<String>>;
    fn image_platforms(image: String => &image) -> Option<Vec<String>>;
    fn could_run(labels: Labels => &labels, tolerations: Vec<Toleration> => &tolerations) -> Option<bool>;

    fn set_runtime_class(name: Text => name.as_deref(), if_set: IfSet, reason: String => &reason) -> ();
    fn set_priority_class(name: Text => name.as_deref(), if_set: IfSet, reason: String => &reason) -> ();
    fn set_scheduler_name(name: Text => name.as_deref(), if_set: IfSet, reason: String => &reason) -> ();
    fn add_scheduling_gate(name: String => &name, reason: String => &reason) -> ();
    fn remove_scheduling_gate(name: String => &name, reason: String => &reason) -> ();
    fn add_toleration(toleration: Toleration => &toleration, reason: String => &reason) -> ();
    fn remove_toleration(toleration: Toleration => &toleration, reason: String => &reason) -> ();
    fn set_node_selector(
        key: String => &key, value: Text => value.as_deref(), if_set: IfSet, reason: String => &reason
    ) -> ();
    fn require_node(rule: Requirement => &rule, reason: String => &reason) -> ();
    fn prefer_node(wish: NodePreference => &wish, if_set: IfSet, reason: String => &reason) -> ();
    fn require_pods(attraction: Attraction, term: PodTerm => &term, reason: String => &reason) -> ();
    fn prefer_pods(
        attraction: Attraction, wish: PodPreference => &wish, if_set: IfSet, reason: String => &reason
    ) -> ();
    fn add_spread_constraint(rule: SpreadConstraint => &rule, if_set: IfSet, reason: String => &reason) -> ();
    fn remove_node_rule(rule: Requirement => &rule, reason: String => &reason) -> ();
    fn remove_node_preference(term: NodeTerm => &term, reason: String => &reason) -> ();
    fn remove_pod_term(attraction: Attraction, term: PodTerm => &term, reason: String => &reason) -> ();
    fn remove_pod_preference(attraction: Attraction, term: PodTerm => &term, reason: String => &reason) -> ();
    fn remove_spread_constraint(key: String => &key, when: String => &when, reason: String => &reason) -> ();
    fn set_pod_resource(
        bound: Bound, name: String => &name, amount: Text => amount.as_deref(),
        if_set: IfSet, reason: String => &reason
    ) -> ();
    fn clear_pod_resources(reason: String => &reason) -> ();
    fn set_container_resource(
        container: String => &container, bound: Bound, name: String => &name,
        amount: Text => amount.as_deref(), if_set: IfSet, reason: String => &reason
    ) -> ();
    fn add_resource_claim(claim: ResourceClaim => &claim, if_set: IfSet, reason: String => &reason) -> ();
    fn use_resource_claim(container: String => &container, name: String => &name, reason: String => &reason) -> ();
    fn remove_resource_claim(name: String => &name, reason: String => &reason) -> ();
    fn set_resize_policy(
        container: String => &container, name: String => &name, policy: String => &policy,
        if_set: IfSet, reason: String => &reason
    ) -> ();
    fn set_termination_grace_period(seconds: i64, if_set: IfSet, reason: String => &reason) -> ();
    fn set_label(
        key: String => &key, value: Text => value.as_deref(), if_set: IfSet, reason: String => &reason
    ) -> ();
    fn set_annotation(
        key: String => &key, value: Text => value.as_deref(), if_set: IfSet, reason: String => &reason
    ) -> ();
    fn note(text: String => &text) -> ();
    fn warn(text: String => &text) -> ();
}

forward! {
    nodes::HostNode, call_node_method, node, nodes::Node;
    fn name() -> String;
    fn policy() -> String;
    fn is_new() -> bool;
    fn labels() -> Labels;
    fn annotations() -> Labels;
    fn taints() -> Vec<Taint>;
    fn conditions() -> Vec<Condition>;
    fn boot_id() -> String;
    fn allocatable() -> Amounts;
    fn system_info() -> Labels;
    fn pods() -> Vec<Resident>;
    fn daemon_set_tolerations(namespace: String => &namespace, name: String => &name) -> Option<Vec<Toleration>>;

    fn add_taint(taint: Taint => &taint, reason: String => &reason) -> ();
    fn release_taint(taint: Taint => &taint, reason: String => &reason) -> ();
    fn wait_for(what: String => &what, taints: Vec<Taint> => &taints) -> ();
    fn set_label(
        key: String => &key, value: Text => value.as_deref(), if_set: IfSet, reason: String => &reason
    ) -> ();
    fn set_annotation(
        key: String => &key, value: Text => value.as_deref(), if_set: IfSet, reason: String => &reason
    ) -> ();
    fn note(text: String => &text) -> ();
    fn warn(text: String => &text) -> ();
}
