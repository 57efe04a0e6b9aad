{{- /* What every instance mounts. The silences are there even when empty, so that the first takes no restart. */ -}}
apiVersion: v1
kind: ConfigMap
{{ include "blindspot.metadata" (dict "root" . "suffix" "silences") }}
data:
  {{- $silences := .Values.silences | default list }}
  silences.yaml: {{ kindIs "string" $silences | ternary $silences (toYaml $silences) | quote }}
{{- with include "blindspot.tokenSecret" . }}{{ if not $.Values.daemonSets.tokenSecret }}
---
apiVersion: v1
kind: Secret
{{ include "blindspot.metadata" (dict "root" $ "suffix" "instances") }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) (lookup "v1" "Secret" (include "blindspot.namespace" $) .) }}
{{- end }}{{ end }}
