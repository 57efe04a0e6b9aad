{{- define "blindspot.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* It leaves room for the longest suffix. */}}
{{- define "blindspot.fullname" -}}
{{- $name := include "blindspot.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "blindspot.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "blindspot.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "blindspot.fullname" .) }}
{{- end }}

{{- define "blindspot.selector" -}}
app.kubernetes.io/name: {{ include "blindspot.name" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Takes root, and optionally suffix, namespace (false for none), labels and annotations. */}}
{{- define "blindspot.metadata" -}}
metadata:
  name: {{ include "blindspot.fullname" .root }}{{ with .suffix }}-{{ . }}{{ end }}
  {{- if ne (toString .namespace) "false" }}
  namespace: {{ .namespace | default (include "blindspot.namespace" .root) }}
  {{- end }}
  labels:
    {{- $own := dict "app.kubernetes.io/version" .root.Chart.AppVersion "app.kubernetes.io/managed-by" .root.Release.Service }}
    {{- merge (include "blindspot.selector" .root | fromYaml) $own (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Each of these two is "true" or empty. */}}
{{- define "blindspot.readsSecrets" -}}
{{ if and .Values.collectors.certificate .Values.secrets.enabled (eq .Values.profile "full") }}true{{ end }}
{{- end }}
{{- define "blindspot.usesProxy" -}}
{{ if and .Values.collectors.webhook .Values.proxy.enabled (eq .Values.profile "full") }}true{{ end }}
{{- end }}

{{/* The given labels, or else those that the first Prometheus selects by. Takes labels and selector. */}}
{{- define "blindspot.monitorLabels" -}}
{{- $labels := .labels }}
{{- if not $labels }}
{{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
{{- $labels = $labels | default (dig "spec" $.selector "matchLabels" dict .) }}
{{- end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}
