{{- $ownCertificate := and .Values.webhook.enabled (not .Values.tls.existingSecret) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podloom.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podloom.clusterMetadata" . | nindent 2 }}
rules:
  # patch is for the finalizer.
  - {apiGroups: [podloom.dev], resources: [schedulingpolicies], verbs: [list, watch, patch]}
  - {apiGroups: [podloom.dev], resources: [nodepolicies], verbs: [list, watch]}
  - {apiGroups: [podloom.dev], resources: [schedulingpolicies/status, nodepolicies/status], verbs: [patch]}
  # Whether the CRDs are as new as podloom.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [schedulingpolicies.podloom.dev, nodepolicies.podloom.dev], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # Paced rollouts, and finding a Pod's top-level owner.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [replicationcontrollers, podtemplates], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  # For rules that read a workload's replicas.
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  # Node policies, and the check that a workload still fits.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # The check that a rollout would finish, and within its budgets.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list, watch]}
  - {apiGroups: [eks.amazonaws.com], resources: [nodeclasses], verbs: [list, watch]}
  - {apiGroups: [cloud.google.com], resources: [computeclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # Why a workload in flight is not healthy, and how far an Argo Rollout that refers to it has come.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
  {{- if dig "enabled" true (.Values.eviction | default dict) }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if dig "enabled" false (.Values.policyReports | default dict) }}
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports], verbs: [list, watch, create, patch, delete]}
  {{- end }}
  {{- range .Values.webhook.extraWorkloads }}
  {{- if .paced }}
  - {apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, watch, patch]}
  {{- end }}
  {{- end }}
  {{- range .Values.lookups }}
  - {apiGroups: [{{ .group | default "" | quote }}], resources: [{{ .resource | quote }}], verbs: [list, watch]{{ with .names }}, resourceNames: {{ toJson . }}{{ end }}}
  {{- end }}
  {{- if .Values.webhook.enabled }}
  # The earlier templates of a workload that is rolled back, or made again over its orphaned Pods.
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
  # The registration. create brings the second configuration back if it is deleted.
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [podloom], verbs: [get, patch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [podloom-policies], verbs: [get, patch, create]}
  {{- if not .Values.tls.certManagerCertificate }}
  # The caBundle.
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [podloom], verbs: [get, patch]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podloom.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podloom], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  # Only ever a dry run, which shows whether the cluster keeps pod-level resources.
  - {apiGroups: [""], resources: [podtemplates], verbs: [create]}
  {{- if $ownCertificate }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [podloom-tls], verbs: [get, patch]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- end }}
{{- range $role := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata: {{- include (ternary "podloom.metadata" "podloom.clusterMetadata" (eq $role "Role")) $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: podloom}
subjects:
  - {kind: ServiceAccount, name: podloom, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
