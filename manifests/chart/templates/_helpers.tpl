{{/* A valid name for a Service, with room for a suffix, whatever the release is called. */}}
{{- define "taint-evictor.fullname" -}}
{{- $chart := .Values.nameOverride | default .Chart.Name | lower -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" | replace "_" "-" -}}
{{- /* No Service begins with a digit, and no PriorityClass of ours with system-. */ -}}
{{- if regexMatch "^([0-9]|system-)" $name }}{{ $name = print "r" $name }}{{ end -}}
{{- if gt (len $name) 50 }}{{ $name = printf "%s-%s" (trunc 43 $name) (sha256sum $name | trunc 6) }}{{ end -}}
{{ $name }}
{{- end }}

{{- define "taint-evictor.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "taint-evictor.account" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "taint-evictor.fullname" .) }}
{{- else -}}
{{ required "with serviceAccount.create=false, set serviceAccount.name" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "taint-evictor.image" -}}
{{- $repository := required "set image.repository to the image that you built and pushed" .Values.image.repository -}}
{{- with .Values.image.digest -}}
{{ $repository }}@{{ . }}
{{- else -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ $repository }}:{{ ternary $tag (int64 $tag) (kindIs "string" $tag) }}
{{- end -}}
{{- end }}

{{/* The namespaces that are left to the built-in controller by name, as a JSON list. */}}
{{- define "taint-evictor.leftToBuiltIn" -}}
{{ and .Values.standDown.enabled .Values.standDown.exceptNamespaces | default list | uniq | toJson }}
{{- end }}

{{/* Those and the release's own, likewise. Neither the stand-down policy nor the webhook applies there. */}}
{{- define "taint-evictor.exemptNamespaces" -}}
{{ prepend (include "taint-evictor.leftToBuiltIn" . | fromJsonArray) (include "taint-evictor.namespace" .) | uniq | toJson }}
{{- end }}

{{/* Not empty if pods may be detached. */}}
{{- define "taint-evictor.replaces" -}}
{{- if eq .Values.mode "evict" -}}
{{- if .Values.rbac.replaceFirst }}yes{{ end -}}
{{- range .Values.policy.rules }}{{ if or .replaceFirst .unblockDrain .drain }}yes{{ end }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Not empty unless the uninstall's hook is turned off. The default is for `--reuse-values`. */}}
{{- define "taint-evictor.hasHook" -}}
{{- if dig "enabled" true (.Values.reattachHook | default dict) }}yes{{ end -}}
{{- end }}

{{/*
Takes (list $ COMPONENT). A selector cannot be changed, so under the plain name it is that of the
kustomize manifests, whose objects the chart can then take over.
*/}}
{{- define "taint-evictor.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: taint-evictor
app.kubernetes.io/component: {{ last . }}
{{- if ne (include "taint-evictor.fullname" $root) "taint-evictor" }}
app.kubernetes.io/instance: {{ quote $root.Release.Name }}
{{- end }}
{{- end }}

{{/*
An object's metadata. Takes a dict of `root` and, as needed: `suffix` or a whole `name`, `cluster` for
an object with no namespace, `component`, `labels`, `annotations`, and `hook` for its weight as one.
*/}}
{{- define "taint-evictor.metadata" -}}
{{- $root := .root -}}
{{- $labels := dict "app.kubernetes.io/name" "taint-evictor" "app.kubernetes.io/instance" $root.Release.Name -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- with .component }}{{ $_ = set $labels "app.kubernetes.io/component" . }}{{ end -}}
{{- $annotations := merge dict (.annotations | default dict) ($root.Values.commonAnnotations | default dict) -}}
{{- with .hook -}}
{{- $_ = set $annotations "helm.sh/hook" "post-delete" -}}
{{- $_ = set $annotations "helm.sh/hook-weight" . -}}
{{- $_ = set $annotations "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- end -}}
metadata:
  name: {{ .name | default (print (include "taint-evictor.fullname" $root) (.suffix | default "")) | quote }}
  {{- if not .cluster }}
  namespace: {{ include "taint-evictor.namespace" $root | quote }}
  {{- end }}
  labels: {{- merge $labels (.labels | default dict) ($root.Values.commonLabels | default dict) | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* A ClusterRole and its binding. Takes the dict of "metadata", with `account` and `rules` as YAML. */}}
{{- define "taint-evictor.clusterRole" -}}
{{- $_ := set . "cluster" true -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "taint-evictor.metadata" . }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "taint-evictor.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ print (include "taint-evictor.fullname" .root) .suffix | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .account }}
    namespace: {{ include "taint-evictor.namespace" .root | quote }}
{{- end }}

{{/* A dict of flags, as the items of a container's args. */}}
{{- define "taint-evictor.args" -}}
{{- range $name, $value := . }}
{{- if not (kindIs "invalid" $value) }}
- {{ printf "--%s=%s" $name (ternary $value (toJson $value) (kindIs "string" $value)) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "taint-evictor.podMetadata" -}}
{{- $values := (first .).Values -}}
metadata:
  labels: {{- merge (include "taint-evictor.selector" . | fromYaml) ($values.podLabels | default dict) ($values.commonLabels | default dict) | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* What the specs of all pods have in common. */}}
{{- define "taint-evictor.podSpec" -}}
# The Service's variables would begin with TAINT_EVICTOR_, like the flags'.
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "schedulerName" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* The same for their containers. */}}
{{- define "taint-evictor.container" -}}
image: {{ include "taint-evictor.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
The tolerations that come from the values, as a list, or nothing. The default is repeated here because
`helm upgrade --reuse-values` reads the values.yaml of the chart that it replaces, which may lack it.
*/}}
{{- define "taint-evictor.tolerations" -}}
{{- $wildcard := .Values.wildcardTolerations -}}
{{- if kindIs "invalid" $wildcard }}{{ $wildcard = list (dict "operator" "Exists" "effect" "NoExecute") }}{{ end -}}
{{- with concat $wildcard (.Values.tolerations | default list) }}{{ toYaml . }}{{ end -}}
{{- end }}

{{/* For the pods that call the API server. */}}
{{- define "taint-evictor.network" -}}
dnsPolicy: {{ .Values.dnsPolicy }}
{{- with .Values.dnsConfig }}
dnsConfig: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if .Values.hostNetwork }}
hostNetwork: true
{{- end }}
{{- end }}

{{- define "taint-evictor.egress" -}}
egress:
  - ports:
      {{- range .Values.networkPolicy.apiServer.ports }}
      - {protocol: TCP, port: {{ . }}}
      {{- end }}
    {{- with .Values.networkPolicy.apiServer.to }}
    to: {{- toYaml . | nindent 6 }}
    {{- end }}
  {{- $dns := .Values.networkPolicy.dns | default dict }}
  {{- /* The default is for `--reuse-values`. A rule with no ports would allow them all. */}}
  {{- with dig "ports" (list 53 5353 8053) $dns }}
  - ports:
      {{- range . }}
      - {protocol: UDP, port: {{ . }}}
      - {protocol: TCP, port: {{ . }}}
      {{- end }}
    {{- with $dns.to }}
    to: {{- toYaml . | nindent 6 }}
    {{- end }}
  {{- end }}
{{- end }}
