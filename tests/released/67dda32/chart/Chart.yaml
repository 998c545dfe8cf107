apiVersion: v2
name: podloom
description: Places pods with sandboxed WebAssembly mutators, at admission and in running workloads
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
