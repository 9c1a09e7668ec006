{{/* newt's four services, and the configuration that they share. */}}

{{- define "newt.overrides" -}}
{{- $envoy := include "newt.host" (dict "root" . "name" "envoy") -}}
{{- $nats := printf "nats://%s:4222" (include "newt.host" (dict "root" . "name" "nats")) -}}
server = {listen = "0.0.0.0:7878", grpc_listen = "0.0.0.0:7879"}
database.url_env = "NEWT_DATABASE_URL"
runner.drain_seconds = {{ int .Values.drainSeconds }}
health.listen = "0.0.0.0:7880"
metrics.listen = "0.0.0.0:9464"
[cluster]
token_env = "NEWT_CLUSTER_TOKEN"
spare_token_env = "NEWT_CLUSTER_SPARE_TOKEN"
drain_seconds = {{ int .Values.drainSeconds }}
nats = {{ .Values.nats.url | default $nats | quote }}
toolhost = "{{ $envoy }}:7881"
provider_client = "{{ $envoy }}:7882"
toolhost_listen = "0.0.0.0:7881"
provider_client_listen = "0.0.0.0:7882"
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "newt.metadata" (dict "root" $ "name" "config") | nindent 2 }}
data:
  server.toml: {{ toJson .Values.config }}

{{- $services := dict "gateway" .Values.gateway "runner" .Values.runner "toolhost" .Values.toolhost "provider-client" .Values.providerClient }}
{{- range $name, $values := $services }}
{{- $it := dict "root" $ "name" $name "values" $values "user" 10001 }}
{{- $secrets := append $values.secrets "NEWT_CLUSTER_TOKEN" }}
{{- if has $name (list "gateway" "runner") }}
{{- $secrets = append $secrets "NEWT_DATABASE_URL" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
spec:
  {{- include "newt.rollout" $it | nindent 2 }}
  {{- if ne $name "runner" }}
  minReadySeconds: 5 # An old replica stays until Envoy must have found the new one and checked its health.
  {{- end }}
  template:
    metadata:
      labels:
        {{- include "newt.selector" $it | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }} # so that an edit replaces the pods
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      {{- include "newt.pod" $it | nindent 6 }}
      terminationGracePeriodSeconds: {{ eq $name "gateway" | ternary 15 (add $.Values.drainSeconds 10) }}
      containers:
        - {{- include "newt.container" $it | nindent 10 }}
          {{- include "newt.image" $ | nindent 10 }}
          command: [newt, {{ $name }}]
          env:
            - {name: NEWT_CONFIG, value: /etc/newt/config/server.toml}
            - {name: NEWT_CONFIG_OVERRIDES, value: {{ include "newt.overrides" $ | toJson }}}
            {{- range uniq $secrets }}
            - name: {{ quote . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $.Values.secretName }}, key: {{ quote . }}}
            {{- end }}
            - name: NEWT_CLUSTER_SPARE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote $.Values.secretName }}, key: NEWT_CLUSTER_SPARE_TOKEN, optional: true}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: health, containerPort: 7880}
            - {name: metrics, containerPort: 9464}
          startupProbe: {httpGet: {path: /livez, port: 7880}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /livez, port: 7880}, periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 7880}, periodSeconds: 3, timeoutSeconds: 3}
          volumeMounts:
            - {name: config, mountPath: /etc/newt/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ $.Release.Name }}-config}}
        - {name: tmp, emptyDir: {}}
{{ include "newt.scaling" $it }}
{{- end }}

{{- range $name, $port := dict "gateway" 7878 "toolhost" 7881 "provider-client" 7882 }}
{{- $it := dict "root" $ "name" $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
spec:
  # Envoy balances and checks health itself, so it is told of every pod as early as can be.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "newt.selector" $it | nindent 4 }}
  ports: [{port: {{ $port }}}]
{{- end }}
