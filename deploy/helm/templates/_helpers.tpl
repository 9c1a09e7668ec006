{{/* These take a dict with `root`, `name` (the component) and, where they need them, its `values`. */}}

{{- define "newt.selector" -}}
app.kubernetes.io/name: newt
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{- define "newt.metadata" -}}
name: {{ .root.Release.Name }}-{{ .name }}
labels:
  {{- include "newt.selector" . | nindent 2 }}
{{- end }}

{{/* With the last dot, so that no search domain is tried first. */}}
{{- define "newt.host" -}}
{{ .root.Release.Name }}-{{ .name }}.{{ .root.Release.Namespace }}.svc.{{ .root.Values.dns.domain }}.
{{- end }}

{{/* The start of a Deployment's spec. All new replicas start at once, and no old one stops before them. */}}
{{- define "newt.rollout" -}}
{{- if not .values.autoscaling.enabled }}
replicas: {{ .values.replicas }}
{{- end }}
strategy:
  rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
selector:
  matchLabels:
    {{- include "newt.selector" . | nindent 4 }}
{{- end }}

{{/* What every pod's spec has. It also takes the `user`. */}}
{{- define "newt.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ .user }}
  runAsGroup: {{ .user }}
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
nodeSelector: {{ toJson (.values.nodeSelector | default dict) }}
tolerations: {{ toJson (.values.tolerations | default list) }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "newt.selector" . | nindent 8 }}
{{- end }}

{{- define "newt.container" -}}
name: {{ .name }}
resources: {{ toJson .values.resources }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* This names newt's own image. It takes the root itself. */}}
{{- define "newt.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The disruption budget and the autoscaler of a Deployment. */}}
{{- define "newt.scaling" -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "newt.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # or an outage of Postgres would hold up every node's drain
  selector:
    matchLabels:
      {{- include "newt.selector" . | nindent 6 }}
{{- if .values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "newt.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .root.Release.Name }}-{{ .name }}}
  minReplicas: {{ .values.replicas }}
  maxReplicas: {{ max .values.replicas .values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .values.autoscaling.cpu }}}
    {{- if (.values.backlog).enabled }}
    - type: External
      external:
        metric: {name: {{ .values.backlog.metric | quote }}}
        target: {type: AverageValue, averageValue: {{ .values.backlog.perReplica | quote }}}
    {{- end }}
{{- end }}
{{- end }}
