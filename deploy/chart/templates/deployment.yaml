{{- if and .Values.plugins.configMap .Values.plugins.volume }}
{{- fail "set plugins.configMap or plugins.volume, not both" }}
{{- end }}
{{- if and .Values.tls.certManagerCertificate (not .Values.tls.existingSecret) }}
{{- fail "tls.certManagerCertificate needs tls.existingSecret: the Secret that the Certificate writes" }}
{{- end }}
{{- include "podloom.checkPorts" . }}

{{- /* Each volume is mounted at /var/run/podloom/NAME. */}}
{{- $volumes := dict "cache" (dict "emptyDir" (dict "sizeLimit" "2Gi")) }}
{{- with .Values.plugins.configMap }}{{ $_ := set $volumes "plugins" (dict "configMap" (dict "name" .)) }}{{ end }}
{{- with .Values.plugins.volume }}{{ $_ := set $volumes "plugins" . }}{{ end }}
{{- with .Values.tls.existingSecret }}{{ $_ := set $volumes "tls" (dict "secret" (dict "secretName" .)) }}{{ end }}
{{- with .Values.registry.caConfigMap }}{{ $_ := set $volumes "registry-ca" (dict "configMap" (dict "name" .)) }}{{ end }}
{{- with .Values.registry.cosignKeyConfigMap }}{{ $_ := set $volumes "cosign" (dict "configMap" (dict "name" .)) }}{{ end }}
{{- with .Values.registry.credentialsSecret }}
{{- $_ := set $volumes "docker" (dict "secret" (dict "secretName" . "items" (list (dict "key" ".dockerconfigjson" "path" "config.json")))) }}
{{- end }}

{{- $tolerations := .Values.tolerations }}
{{- range .Values.gateTaints }}
{{- $parts := splitList ":" . }}
{{- $tolerations = append $tolerations (dict "key" (first (splitList "=" (first $parts))) "operator" "Exists" "effect" (last $parts)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podloom.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    {{- /* Two pods cannot share a node's ports, so with no node to spare an old pod must go first. */}}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "podloom.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "podloom.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: podloom
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.dnsPolicy | default (.Values.hostNetwork | default false | ternary "ClusterFirstWithHostNet" "") }}
      dnsPolicy: {{ . }}
      {{- end }}
      securityContext: {{- include "podloom.podSecurityContext" . | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "podloom.selector" . | nindent 14 }}
      {{- range $key, $value := merge (dict "tolerations" $tolerations) (pick .Values "nodeSelector" "affinity" "priorityClassName" "imagePullSecrets") }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: podloom
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- $address := .Values.ipv6 | default false | ternary "[::]" "0.0.0.0" }}
            - --listen={{ $address }}:{{ include "podloom.webhookPort" . }}
            - --metrics-listen={{ $address }}:{{ include "podloom.metricsPort" . }}
            - --namespace={{ .Release.Namespace }}
            - --cache-dir=/var/run/podloom/cache
            - --drain-delay=5s
            {{- with .Values.maxInFlight }}
            - --max-in-flight={{ int . }}
            {{- end }}
            {{- if dig "enabled" false (.Values.policyReports | default dict) }}
            - --policy-reports={{ int (dig "max" 5000 .Values.policyReports) }}
            {{- end }}
            {{- range .Values.excludedNamespaces }}
            - --exclude-namespace={{ . }}
            {{- end }}
            {{- range .Values.controllerManagerUsers }}
            - {{ printf "--controller-manager-user=%s" . | quote }}
            {{- end }}
            {{- if not .Values.webhook.enabled }}
            - --no-webhook
            {{- else if .Values.webhook.url }}
            - --webhook-url={{ .Values.webhook.url }}
            {{- end }}
            {{- if $volumes.plugins }}
            - --plugin-dir=/var/run/podloom/plugins
            {{- end }}
            {{- if $volumes.tls }}
            - --tls-cert=/var/run/podloom/tls/tls.crt
            - --tls-key=/var/run/podloom/tls/tls.key
            {{- if not .Values.tls.certManagerCertificate }}
            - --tls-ca=/var/run/podloom/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- if .Values.registry.caConfigMap }}
            - --registry-ca=/var/run/podloom/registry-ca/ca.crt
            {{- end }}
            {{- if $volumes.cosign }}
            - --cosign-key=/var/run/podloom/cosign/cosign.pub
            {{- end }}
            {{- range .Values.registry.images }}
            - {{ printf "--image-registry=%s" . | quote }}
            {{- end }}
            {{- range $host, $mirror := .Values.registry.mirrors }}
            - {{ printf "--image-mirror=%s=%s" $host $mirror | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- $env := .Values.env }}
          {{- if $volumes.docker }}
          {{- $env = append $env (dict "name" "DOCKER_CONFIG" "value" "/var/run/podloom/docker") }}
          {{- end }}
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ include "podloom.webhookPort" . }}}
            - {name: metrics, containerPort: {{ include "podloom.metricsPort" . }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            # With the default of 1 s, a burst of reviews could take every replica out of the Service at once.
            timeoutSeconds: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "podloom.securityContext" . | nindent 12 }}
          volumeMounts:
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /var/run/podloom/{{ $name }}, readOnly: {{ ne $name "cache" }}}
            {{- end }}
      volumes:
        {{- range $name, $source := $volumes }}
        - {{ merge (dict "name" $name) $source | toJson }}
        {{- end }}
