//! Refuses every workload that it runs on. The mutator's `when` says which those are.

use podloom_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Deny {
    /// What the workload's owner is told: the rule, and how to meet it.
    message: String,
}

impl Mutator for Deny {
    const GRANTS: &[&str] = &[];

    fn validate(&self) -> Result<(), InvalidSetting> {
        match self.message.trim() {
            "" => Err(InvalidSetting::new("message", "say why the workload is refused")),
            _ => Ok(()),
        }
    }

    fn mutate(&self, _: &mut Pod) -> Verdict {
        Err(Refusal::Denied(self.message.trim().to_owned()))
    }
}

podloom_sdk::export!(Deny);
