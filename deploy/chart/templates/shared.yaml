{{- /* What every instance mounts. The silences are there even when empty, so that the first takes no restart. */ -}}
apiVersion: v1
kind: ConfigMap
{{ include "blindspot.metadata" (dict "root" . "suffix" "silences") }}
data:
  {{- /* No instance would start with a day that does not exist. */}}
  {{- range .Values.silences }}{{ $_ := mustToDate "2006-01-02" (substr 0 10 .until) }}{{ end }}
  silences.yaml: {{ .Values.silences | default list | toYaml | quote }}
{{- with include "blindspot.tokenSecret" . }}{{ if not $.Values.daemonSets.tokenSecret }}
---
apiVersion: v1
kind: Secret
{{ include "blindspot.metadata" (dict "root" $ "suffix" "instances") }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) (lookup "v1" "Secret" (include "blindspot.namespace" $) .) }}
{{- end }}{{ end }}
