{{- $v := .Values }}
{{- $state := "/var/lib/blindspot-exporter" }}
{{- $sets := list }}

{{- /* On the host network, since a node's kubeconfigs often name a server on its loopback. */}}
{{- with $v.nodeFiles }}{{ if .enabled }}
{{- $preset := get ($.Files.Get "presets.yaml" | fromYaml) .preset }}
{{- /* Workers lack the control plane's folders. */}}
{{- $args := list "--collector.disable-defaults" "--collector.certificate" "--no-cluster" "--ignore=apiserver/disabled" "--ignore=files/not_found" (printf "--state.file=%s/state.json" $state) }}
{{- range concat $preset.paths .folders }}{{ $args = append $args (print "--certificate.path=" .) }}{{ end }}
{{- $sets = append $sets (dict "component" "node-files" "port" 10075 "args" (concat $args .extraArgs) "hostNetwork" true "asRoot" true "hostPaths" (concat $preset.mounts .folders | uniq) "stateFolder" $state "nodeSelector" .nodeSelector) }}
{{- end }}{{ end }}

{{- with $v.auditFiles }}{{ if .enabled }}
{{- $args := list "--collector.disable-defaults" "--collector.rbac" "--rbac.audit-only" (print "--audit.file=" .path) (printf "--audit.position-file=%s/audit-position.json" $state) }}
{{- $sets = append $sets (dict "component" "audit-files" "port" 10073 "args" (concat $args .extraArgs) "token" true "asRoot" true "hostPaths" (list (dir .path)) "stateFolder" $state "stateFile" (print $state "/audit-state.json") "nodeSelector" .nodeSelector) }}
{{- end }}{{ end }}

{{- with $v.metadata }}{{ if .enabled }}
{{- $args := concat (list "--collector.disable-defaults" "--collector.metadata" "--no-cluster" "--node.name=$(NODE_NAME)" (print "--metadata.provider=" .provider)) .extraArgs }}
{{- with .endpoint }}{{ $args = append $args (print "--metadata.endpoint=" .) }}{{ end }}
{{- $sets = append $sets (dict "component" "metadata-pod" "port" 10073 "args" (append $args (print "--metadata.expect=" .expect)) "nodeSelector" .nodeSelector) }}
{{- if .host }}
{{- $sets = append $sets (dict "component" "metadata-host" "port" 10076 "args" (append $args "--metadata.vantage=host") "hostNetwork" true "nodeSelector" .nodeSelector) }}
{{- end }}
{{- end }}{{ end }}

{{- range $sets }}
{{- $_ := set . "account" (include "blindspot.daemonAccount" (dict "root" $ "suffix" (.token | default false | ternary "audit-files" "node"))) }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "blindspot.metadata" (dict "root" $ "suffix" .component) }}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  {{- include "blindspot.pod" (set . "root" $) | nindent 2 }}
{{- end }}
