{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "blindspot.metadata" (dict "root" . "suffix" "dashboards" "labels" .Values.dashboards.labels "annotations" .Values.dashboards.annotations) }}
data: {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
