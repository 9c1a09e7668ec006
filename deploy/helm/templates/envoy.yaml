{{/* Envoy, with the files that Compose uses too. */}}

{{- $it := dict "root" $ "name" "envoy" "values" .Values.envoy "user" 101 }}
{{- $config := .Files.Get "compose/envoy.yaml" | required "deploy/helm/compose must be a link to deploy/compose" | fromYaml }}

{{- /* Under Compose, DNS gives the replicas. Here endpoints.py writes them to a file for each cluster. */}}
{{- $clusters := dict }}
{{- range $cluster := $config.static_resources.clusters }}
{{- $socket := (first (first $cluster.load_assignment.endpoints).lb_endpoints).endpoint.address.socket_address }}
{{- $_ := set $clusters $cluster.name (list (printf "%s-%s" $.Release.Name $socket.address) $socket.port_value) }}
{{- $source := dict "path_config_source" (dict "path" (printf "/tmp/endpoints/%s.json" $cluster.name)) }}
{{- $_ := unset (unset $cluster "load_assignment") "cluster_type" }}
{{- $_ := set (set $cluster "type" "EDS") "eds_cluster_config" (dict "eds_config" $source) }}
{{- end }}
{{- $_ := set $config "node" (dict "id" "envoy" "cluster" .Release.Name) }}

{{- define "newt.endpoints" -}}
{{ include "newt.container" (dict "name" .name "values" .root.Values.envoy.endpoints) }}
{{ include "newt.image" .root }}
command: [python, /etc/newt/endpoints.py, /secrets/account, /tmp/endpoints, {{ toJson .clusters | quote }}]
volumeMounts:
  - {name: config, mountPath: /etc/newt, readOnly: true}
  - {name: account, mountPath: /secrets/account, readOnly: true}
  - {name: endpoints, mountPath: /tmp/endpoints}
{{- end }}

{{- $files := dict "envoy.yaml" (toYaml $config) "drain.sh" (.Files.Get "drain.sh") "endpoints.py" (.Files.Get "endpoints.py") }}
{{- range list "ask.sh" "envoy.sh" }}
{{- $_ := set $files . ($.Files.Get (print "compose/" .)) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
data:
  {{- toYaml $files | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
spec:
  {{- include "newt.rollout" $it | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "newt.selector" $it | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: envoy
        checksum/config: {{ toJson $files | sha256sum | quote }}
    spec:
      {{- include "newt.pod" $it | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      serviceAccountName: {{ .Release.Name }}-envoy
      initContainers: # Envoy does not start without its files.
        - {{- include "newt.endpoints" (dict "root" $ "name" "first-endpoints" "clusters" $clusters) | nindent 10 }}
          args: [--once]
      containers:
        - {{- include "newt.container" $it | nindent 10 }}
          image: {{ quote .Values.envoy.image }}
          command: [sh, /etc/newt/envoy.sh, --drain-strategy, immediate]
          ports:
            - {name: http, containerPort: 7878}
            - {name: grpc, containerPort: 7879}
          # The admin port listens on the pod's loopback alone, where the kubelet cannot ask it.
          readinessProbe: {exec: {command: [bash, /etc/newt/ask.sh, "9901", /ready]}, periodSeconds: 3, timeoutSeconds: 3}
          livenessProbe: {exec: {command: [bash, /etc/newt/ask.sh, "9901", /listeners]}, periodSeconds: 10, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [bash, /etc/newt/drain.sh]}}
          volumeMounts:
            - {name: config, mountPath: /etc/newt, readOnly: true}
            - {name: endpoints, mountPath: /tmp/endpoints, readOnly: true}
        - {{- include "newt.endpoints" (dict "root" $ "name" "endpoints" "clusters" $clusters) | nindent 10 }}
          lifecycle: # It stays for as long as Envoy drains.
            preStop: {exec: {command: [bash, -c, "while bash /etc/newt/ask.sh 9901 /listeners; do sleep 1; done"]}}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name }}-envoy}}
        - {name: endpoints, emptyDir: {}}
        - name: account # Envoy, which faces the callers, does not get it.
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{ include "newt.scaling" $it }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
rules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-envoy}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}-envoy, namespace: {{ quote .Release.Namespace }}}]
---
# The runners' way to toolhosts and provider-clients. It is apart so that a public load balancer leaves it out.
apiVersion: v1
kind: Service
metadata:
  {{- include "newt.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "newt.selector" $it | nindent 4 }}
  ports:
    - {name: toolhost, port: 7881}
    - {name: provider-client, port: 7882}
