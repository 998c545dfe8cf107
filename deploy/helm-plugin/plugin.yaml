apiVersion: v1
type: postrenderer/v1
name: podloom
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    # Helm passes no namespace and hides warnings, so a guess at one must be an error.
    - command: podloom
      args: [mutate, --require-namespace]
