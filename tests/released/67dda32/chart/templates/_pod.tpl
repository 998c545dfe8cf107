{{/*
The pod's ports and security contexts. `helm upgrade --reuse-values` leaves out every value that the
installed chart did not have, so the defaults of values.yaml are repeated here.
*/}}

{{- define "podloom.webhookPort" -}}
{{ .Values.webhook.port | default 8443 | int }}
{{- end }}

{{- define "podloom.metricsPort" -}}
{{ (.Values.metrics).port | default 8080 | int }}
{{- end }}

{{- define "podloom.lowestPort" -}}
{{ min (include "podloom.webhookPort" .) (include "podloom.metricsPort" .) }}
{{- end }}

{{/* Refuses ports that the pod could never bind. */}}
{{- define "podloom.checkPorts" -}}
{{- $ports := list (include "podloom.webhookPort" .) (include "podloom.metricsPort" .) }}
{{- if eq (first $ports) (last $ports) }}
{{- fail "webhook.port and metrics.port must differ" }}
{{- end }}
{{- if .Values.hostNetwork }}
{{- if has "10250" $ports }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: choose another" }}
{{- end }}
{{- $podUser := (include "podloom.podSecurityContext" . | fromYaml).runAsUser }}
{{- $user := include "podloom.securityContext" . | fromYaml | dig "runAsUser" $podUser }}
{{- if and (lt (include "podloom.lowestPort" . | int) 1024) (ne (toString $user) "0") }}
{{- fail "with hostNetwork, only root with NET_BIND_SERVICE can bind a port below 1024: choose a higher one" }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes two maps, and sets each key of the second in the first. `merge` would skip false and 0. */}}
{{- define "podloom.overlay" -}}
{{- $result := first . }}
{{- range $key, $value := last . }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $result $key $value }}{{ end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{- define "podloom.podSecurityContext" -}}
{{- $own := deepCopy (.Values.podSecurityContext | default dict) }}
{{- /* A user who removes podSecurityContext still has securityContext. Reused values have neither. */}}
{{- if not (or (hasKey .Values "podSecurityContext") (hasKey .Values "securityContext")) }}
{{- $own = dict "runAsUser" 65532 "runAsGroup" 65532 }}
{{- end }}
{{- /* NET_BIND_SERVICE does nothing for a user other than root. The restricted Pod Security level allows this. */}}
{{- $lowest := include "podloom.lowestPort" . }}
{{- $sysctl := "net.ipv4.ip_unprivileged_port_start" }}
{{- $sysctls := $own.sysctls | default list }}
{{- if and (lt (int $lowest) 1024) (not .Values.hostNetwork) (not (contains $sysctl (toJson $sysctls))) }}
{{- $_ := set $own "sysctls" (append $sysctls (dict "name" $sysctl "value" $lowest)) }}
{{- end }}
{{- include "podloom.overlay" (list (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) $own) }}
{{- end }}

{{- define "podloom.securityContext" -}}
{{- $hardened := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- include "podloom.overlay" (list $hardened (.Values.securityContext | default dict)) }}
{{- end }}
