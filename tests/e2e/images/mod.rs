//! Facts that change by themselves: images' platforms, replicas and what would fit.

mod commands;
mod faults;
mod operator;

use crate::support::*;

const ARCH: &str = "kubernetes.io/arch";
const TO_ARM: &str =
    "{plugin: architecture, config: {prefer: arm64, taints: ['arch=arm64:NoSchedule']}}";
const FORCED: &str = "{plugin: node-selector, config: {labels: {kubernetes.io/arch: arm64}}}, \
    {plugin: tolerations, config: {taints: [arch]}}";

fn mixed_nodes() -> [Value; 2] {
    [
        node("amd", "{kubernetes.io/os: linux, kubernetes.io/arch: amd64}", "[]"),
        node(
            "arm",
            "{kubernetes.io/os: linux, kubernetes.io/arch: arm64}",
            "[{key: arch, value: arm64, effect: NoSchedule}]",
        ),
    ]
}

/// The architecture that its template selects, or an empty text.
fn selected(workload: &Value) -> String {
    pod_spec(workload)["nodeSelector"][ARCH].as_str().unwrap_or("").to_owned()
}
