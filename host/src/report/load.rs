//! How much of some nodes is requested.

use serde::Serialize;

use crate::engine::fit::amount::rounded;
use crate::engine::simulation::PoolLoad;

#[derive(Serialize)]
pub struct PoolUse {
    pub nodes: usize,
    pub pods: ResourceUse,
    /// In cores.
    pub cpu: ResourceUse,
    /// In bytes.
    pub memory: ResourceUse,
}

#[derive(Clone, Copy, Serialize)]
pub struct ResourceUse {
    pub requested: f64,
    /// Absent where that is not known.
    pub allocatable: Option<f64>,
}

impl PoolUse {
    pub fn of(load: &PoolLoad) -> Self {
        let units = |millis: u128| millis as f64 / 1000.0;
        let [pods, cpu, memory] = [0, 1, 2].map(|resource| ResourceUse {
            requested: units(load.requested[resource]),
            allocatable: load.allocatable[resource].map(units),
        });
        Self { nodes: load.nodes, pods, cpu, memory }
    }

    pub fn resources(&self) -> [(&'static str, ResourceUse); 3] {
        [("cpu", self.cpu), ("memory", self.memory), ("pods", self.pods)]
    }
}

impl ResourceUse {
    pub fn percent(self) -> Option<f64> {
        self.allocatable.filter(|all| *all > 0.0).map(|all| 100.0 * self.requested / all)
    }

    /// Such as "3 of 16".
    pub fn describe(self, resource: &str) -> String {
        let show = |units: f64| rounded(resource, (units * 1000.0).round() as u128);
        match self.allocatable.filter(|all| *all > 0.0) {
            Some(all) => format!("{} of {}", show(self.requested), show(all)),
            None => show(self.requested),
        }
    }
}
