{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "podloom.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "podloom.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # No selector matches the API server on every cluster, so by default only the port is limited.
    - ports: [{port: {{ include "podloom.webhookPort" . }}}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    # Kubernetes always admits a pod's own node, so the probes need no peer here.
    - ports: [{port: {{ include "podloom.metricsPort" . }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  # Rules see the port behind a Service: 5353 for OpenShift's DNS, and often 6443 or 8443 for the API server.
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53}, {port: 5353, protocol: UDP}, {port: 5353}]
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- else }}
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
    {{- end }}
{{- end }}
