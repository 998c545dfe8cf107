//! Tests of the real binary, with real components, tools and control planes. One test program keeps
//! linking cheap.

mod authoring;
mod commands;
mod expressions;
mod images;
mod install;
mod manifests;
mod manual;
mod operator;
mod plan;
mod plugins;
mod released;
mod support;
mod survey;
