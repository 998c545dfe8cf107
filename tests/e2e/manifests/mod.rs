//! What `podloom mutate` reads and writes, alone and inside other tools.

mod custom_kinds;
mod files;
mod integrations;
mod kustomize;
mod repositories;
