apiVersion: v2
name: podloom
description: Places pods with sandboxed WebAssembly mutators, at admission and in running workloads
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
