//! The chart and the image.

pub mod chart;
#[cfg(target_os = "linux")]
mod dist;
#[cfg(target_os = "linux")]
mod image;
#[cfg(target_os = "linux")]
mod real_node;
