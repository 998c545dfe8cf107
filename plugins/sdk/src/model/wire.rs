//! Conversion between the model's types and the types that are generated from `wit/`.

use std::collections::BTreeMap;

use super::quantity::Quantity;

/// A value with a counterpart in the generated bindings.
pub trait Wire: Sized {
    type Form;

    /// To the generated type. "Lower" and "lift" are the component model's terms.
    fn lower(self) -> Self::Form;
    fn lift(form: Self::Form) -> Self;
}

macro_rules! unchanged {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            type Form = Self;

            fn lower(self) -> Self {
                self
            }

            fn lift(form: Self) -> Self {
                form
            }
        }
    )*};
}

unchanged!((), bool, i32, i64, String);

/// Only the host lowers quantities, and it has parsed them. Plugins send theirs as text.
impl Wire for Quantity {
    type Form = String;

    fn lower(self) -> String {
        self.to_string()
    }

    fn lift(form: String) -> Self {
        form.parse().unwrap_or_default()
    }
}

impl<T: Wire> Wire for Option<T> {
    type Form = Option<T::Form>;

    fn lower(self) -> Self::Form {
        self.map(T::lower)
    }

    fn lift(form: Self::Form) -> Self {
        form.map(T::lift)
    }
}

impl<T: Wire> Wire for Vec<T> {
    type Form = Vec<T::Form>;

    fn lower(self) -> Self::Form {
        self.into_iter().map(T::lower).collect()
    }

    fn lift(form: Self::Form) -> Self {
        form.into_iter().map(T::lift).collect()
    }
}

impl<T: Wire> Wire for BTreeMap<String, T> {
    type Form = Vec<(String, T::Form)>;

    fn lower(self) -> Self::Form {
        self.into_iter().map(|(key, value)| (key, value.lower())).collect()
    }

    fn lift(form: Self::Form) -> Self {
        // `collect` would link a sorting routine into every plugin.
        let mut map = Self::new();
        map.extend(form.into_iter().map(|(key, value)| (key, T::lift(value))));
        map
    }
}

/// Implements [`Wire`] for every type, given the generated modules `types`, `pods` and `nodes`.
#[allow(unused_macros, reason = "the SDK has no bindings in native tests")]
macro_rules! mirror {
    () => {
        mirror!(enum types::IfSet { Keep, Replace });
        mirror!(enum pods::Attraction { Affinity, AntiAffinity });
        mirror!(enum pods::Bound { Request, Limit });
        mirror!(struct types::Toleration { key, operator, value, effect, toleration_seconds });
        mirror!(struct pods::Workload { kind, name, is_pod });
        mirror!(struct pods::Namespace { name, known, labels, annotations });
        mirror!(struct pods::Owner { api_version, kind, name });
        mirror!(struct pods::Requirement { key, operator, values });
        mirror!(struct pods::LabelSelector { match_labels, match_expressions });
        mirror!(struct pods::NodeTerm { match_expressions, match_fields });
        mirror!(struct pods::NodePreference { weight, preference });
        mirror!(struct pods::PodTerm {
            topology_key, label_selector, namespaces, namespace_selector,
            match_label_keys, mismatch_label_keys
        });
        mirror!(struct pods::PodPreference { weight, pod_affinity_term });
        mirror!(struct pods::SpreadConstraint {
            topology_key, max_skew, when_unsatisfiable, label_selector, min_domains,
            node_affinity_policy, node_taints_policy, match_label_keys
        });
        mirror!(struct pods::Resources { requests, limits });
        mirror!(struct pods::Container { name, image, role, resources });
        mirror!(struct pods::Volume { name, kind });
        mirror!(struct pods::Port { container, name, container_port, host_port, protocol });
        mirror!(struct pods::ResourceClaim {
            name, resource_claim_name, resource_claim_template_name
        });
        mirror!(struct nodes::Taint { key, value, effect });
        mirror!(struct nodes::Condition { kind, status, last_transition, last_heartbeat });
        mirror!(struct nodes::Resident { namespace, name, daemon_set, ready, incarnation });
    };
    (struct $module:ident::$name:ident { $($field:ident),* }) => {
        impl Wire for $crate::model::types::$name {
            type Form = $module::$name;

            fn lower(self) -> Self::Form {
                $module::$name { $($field: self.$field.lower()),* }
            }

            fn lift(form: Self::Form) -> Self {
                Self { $($field: Wire::lift(form.$field)),* }
            }
        }
    };
    (enum $module:ident::$name:ident { $($case:ident),* }) => {
        impl Wire for $crate::model::types::$name {
            type Form = $module::$name;

            fn lower(self) -> Self::Form {
                match self { $(Self::$case => $module::$name::$case),* }
            }

            fn lift(form: Self::Form) -> Self {
                match form { $($module::$name::$case => Self::$case),* }
            }
        }
    };
}

#[allow(unused_imports, reason = "the SDK has no bindings in native tests")]
pub(crate) use mirror;
