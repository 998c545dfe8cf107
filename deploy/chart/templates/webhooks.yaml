{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- include "podloom.webhookMetadata" (list . "podloom" (dict "podloom.dev/failure-policy" .Values.webhook.failurePolicy)) | nindent 2 }}
webhooks:
  # The pattern for the webhooks in podloom-policies, which take their failurePolicy from the annotation above.
  # podloom switches it off once those are there. Until then it must not block a podloom that cannot start.
  - name: workloads.podloom.dev
    {{- include "podloom.webhook" (list . "mutate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    reinvocationPolicy: IfNeeded
    # A cold cluster must be able to start podloom, and what podloom needs, without podloom.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list .Release.Namespace "kube-system" "kube-node-lease") .Values.excludedNamespaces | uniq | sortAlpha | toJson }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
      - {apiGroups: [""], apiVersions: [v1], resources: [podtemplates, replicationcontrollers], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets, replicasets], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: "*"}
      {{- range .Values.webhook.extraWorkloads }}
      - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [CREATE, UPDATE], scope: "*"}
      {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
# podloom fills in the webhooks, for just what the policies can change.
metadata: {{- include "podloom.webhookMetadata" (list . "podloom-policies" dict) | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- include "podloom.webhookMetadata" (list . "podloom" dict) | nindent 2 }}
webhooks:
  # A policy must be correctable while podloom is down. One that slips by shows as not Ready.
  - name: policies.podloom.dev
    {{- include "podloom.webhook" (list . "validate") | nindent 4 }}
    failurePolicy: Ignore
    timeoutSeconds: 10
    rules:
      - {apiGroups: [podloom.dev], apiVersions: [v1alpha1], resources: [schedulingpolicies, nodepolicies], operations: [CREATE, UPDATE], scope: "*"}
{{- end }}
