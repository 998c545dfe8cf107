{{- define "podloom.monitoringMetadata" -}}
name: podloom
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- merge (include "podloom.labels" (first .) | fromYaml) (last . | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- $monitoring := .Values.monitoring | default dict }}
{{- if ($monitoring.serviceMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "podloom.monitoringMetadata" (list . $monitoring.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "podloom.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ $monitoring.serviceMonitor.interval | default "30s" }}}
{{- end }}
{{- if ($monitoring.alerts).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "podloom.monitoringMetadata" (list . $monitoring.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: podloom
      rules:
        - alert: PodloomRolloutHalted
          expr: max by (policy) (podloom_policy_halted) == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: A workload did not become healthy with a policy's edits.
            description: {{ `Run "podloom status {{ $labels.policy }}" to see which, and why.` | quote }}
        - alert: PodloomPolicyNotReady
          expr: min by (kind, policy) (podloom_policy_ready) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The latest version of a policy is not in force.
            description: {{ `Run "podloom status {{ $labels.policy }}" to see why.` | quote }}
        - alert: PodloomNodeGatedTooLong
          expr: time() - min by (policy) (podloom_oldest_gated_node_timestamp_seconds) > {{ $monitoring.alerts.gatedMinutes | default 15 | mul 60 }}
          labels: {severity: warning}
          annotations:
            summary: A node has been waiting behind its gate for a long time.
            description: {{ `Run "podloom status {{ $labels.policy }}" to see what it waits for.` | quote }}
        - alert: PodloomReviewsShed
          expr: sum(increase(podloom_reviews_total{outcome="shed"}[10m])) > 0
          labels: {severity: warning}
          annotations:
            summary: The webhook has left admission requests unanswered.
            description: Look for a slow plugin, or give podloom more replicas or more CPU.
        # It is renewed 30 days before its end. The metric is zero where the certificate is not podloom's own.
        - alert: PodloomCertificateExpiring
          expr: min(podloom_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: The webhook's certificate expires within two weeks, and has not been renewed.
            description: Look in podloom's log for why it cannot write the Secret podloom-tls.
{{- end }}
{{- if ($monitoring.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
{{- $metadata := include "podloom.monitoringMetadata" (list . ($monitoring.dashboard.labels | default (dict "grafana_dashboard" "1"))) | fromYaml }}
metadata: {{- set $metadata "name" "podloom-dashboard" | toYaml | nindent 2 }}
data:
  podloom.json: {{ .Files.Get "dashboards/podloom.json" | quote }}
{{- end }}
