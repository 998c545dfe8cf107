use podloom_sdk::ResourceClaim;
use podloom_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Call {
    Replicas(()),
    Platforms(()),
    ImagePlatforms(String),
    CouldRun(Labels, Vec<Toleration>),
    /// Asks this many different questions.
    AskOften(u32),
    Claims(String),
    AddClaim(ResourceClaim),
    UseClaim(String, String),
    RemoveClaim(String),
    ResizePolicy(String, String),
    SetResizePolicy(String, String, String),
    GracePeriod(()),
    SetGracePeriod(i64),
    LimitPodCpu(String),
}

#[derive(Deserialize, JsonSchema)]
struct Scripted {
    calls: Vec<Call>,
    #[serde(default)]
    r#override: bool,
}

impl Mutator for Scripted {
    const GRANTS: &[&str] = &[
        "resource-claims",
        "remove-resource-claims",
        "resize-policy",
        "termination-grace-period",
        "pod-resources",
    ];

    /// The answer to each read comes back as a warning.
    fn mutate(&self, pod: &mut Pod) -> Verdict {
        let if_set = IfSet::overriding(self.r#override);
        let tell = |answer: &dyn std::fmt::Debug| format!("{answer:?}").replace('"', "");
        for call in &self.calls {
            match call {
                Call::Replicas(()) => pod.warn(&tell(&pod.replicas())),
                Call::Platforms(()) => pod.warn(&tell(&pod.platforms())),
                Call::ImagePlatforms(image) => pod.warn(&tell(&pod.image_platforms(image))),
                Call::CouldRun(labels, more) => pod.warn(&tell(&pod.could_run(labels, more))),
                Call::AskOften(times) => (0..*times).for_each(|number| {
                    pod.could_run(&Labels::from([("n".into(), number.to_string())]), &[]);
                }),
                Call::Claims(container) => {
                    let names = pod.resource_claims().into_iter().map(|claim| claim.name);
                    pod.warn(&tell(&(names.collect::<Vec<_>>(), pod.container_claims(container))))
                }
                Call::AddClaim(claim) => pod.add_resource_claim(claim, if_set, ""),
                Call::UseClaim(container, name) => pod.use_resource_claim(container, name, ""),
                Call::RemoveClaim(name) => pod.remove_resource_claim(name, ""),
                Call::ResizePolicy(container, name) => {
                    pod.warn(&pod.resize_policy(container, name))
                }
                Call::SetResizePolicy(container, name, policy) => {
                    pod.set_resize_policy(container, name, policy, if_set, "")
                }
                Call::GracePeriod(()) => pod.warn(&tell(&pod.termination_grace_period())),
                Call::SetGracePeriod(seconds) => {
                    pod.set_termination_grace_period(*seconds, if_set, "")
                }
                Call::LimitPodCpu(amount) => {
                    pod.set_pod_resource(Bound::Limit, "cpu", Some(amount), if_set, "")
                }
            }
        }
        Ok(())
    }
}

podloom_sdk::export!(Scripted);

#[test]
fn a_fixture_answers_with_the_facts_that_it_is_given() {
    use podloom_sdk::testing::{Fixture, json};

    let tolerating = json!([{}, [{"key": "a", "operator": "Exists"}]]);
    let calls = json!([
        {"replicas": null}, {"platforms": null}, {"couldRun": [{}, []]}, {"couldRun": tolerating},
    ]);
    let answers = |pod: Fixture| pod.run::<Scripted>(json!({"calls": calls})).unwrap().warnings;
    assert_eq!(answers(Fixture::deployment(json!({}))), ["Some(1)", "None", "None", "None"]);
    let known = Fixture::deployment(json!({}))
        .with_replicas(4)
        .with_image("app:1", &["linux/arm64"])
        .with_node(json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}));
    assert_eq!(answers(known), ["Some(4)", "Some([linux/arm64])", "Some(false)", "Some(true)"]);
}
