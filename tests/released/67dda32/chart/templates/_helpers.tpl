{{- define "podloom.selector" -}}
app.kubernetes.io/name: podloom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podloom.labels" -}}
{{ include "podloom.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A cluster has one podloom, so every object has the same name whatever the release's. */}}
{{- define "podloom.clusterMetadata" -}}
name: podloom
labels: {{- include "podloom.labels" . | nindent 2 }}
{{- end }}

{{- define "podloom.metadata" -}}
{{ include "podloom.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Takes the root, a name, and annotations to add to the user's. */}}
{{- define "podloom.webhookMetadata" -}}
{{- $root := first . -}}
name: {{ index . 1 }}
labels: {{- include "podloom.labels" $root | nindent 2 }}
{{- $annotations := merge (last .) ($root.Values.webhook.annotations | default dict) }}
{{- with $root.Values.tls.certManagerCertificate }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $root.Release.Namespace .) }}
{{- end }}
{{- with $annotations }}
annotations:
  {{- range $key, $value := . }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What every webhook has. Takes the root and a route. podloom fills in the caBundle. */}}
{{- define "podloom.webhook" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  {{- if $root.Values.webhook.url }}
  url: {{ printf "%s/%s" (trimSuffix "/" $root.Values.webhook.url) (last .) | quote }}
  {{- else }}
  service: {name: podloom, namespace: {{ $root.Release.Namespace | quote }}, path: /{{ last . }}}
  {{- end }}
{{- end }}
