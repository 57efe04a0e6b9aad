{{- $v := .Values }}
{{- /* honorLabels keeps namespace as that of the observed object. The rules expect these job names. */}}
{{- define "blindspot.endpoint" }}
{{- $m := .root.Values.serviceMonitor }}
{{- $relabelings := concat (list (dict "targetLabel" "job" "replacement" .job)) .relabelings $m.relabelings }}
{{- merge (dict "port" "metrics" "honorLabels" true "interval" $m.interval "relabelings" $relabelings "metricRelabelings" $m.metricRelabelings) $m.endpoint | list | toYaml }}
{{- end }}
{{- if and $v.serviceMonitor.enabled (include "blindspot.hasKind" (dict "root" . "kind" "ServiceMonitor")) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "blindspot.metadata" (dict "root" . "labels" (include "blindspot.monitorLabels" (dict "root" . "labels" $v.serviceMonitor.labels "selector" "serviceMonitorSelector") | fromYaml)) }}
spec:
  selector:
    matchLabels: {{- include "blindspot.selector" . | nindent 6 }}
  endpoints: {{- include "blindspot.endpoint" (dict "root" . "job" "blindspot-exporter" "relabelings" list) | nindent 4 }}
{{- end }}
{{- if and $v.podMonitor.enabled (include "blindspot.daemonSets" . | fromJsonArray) (include "blindspot.hasKind" (dict "root" . "kind" "PodMonitor")) }}
{{- /* A refusal is the cluster's, whichever API server logged it, so the audit pods get no node label. */}}
{{- $node := dict "sourceLabels" (list "__meta_kubernetes_pod_label_app_kubernetes_io_component" "__meta_kubernetes_pod_node_name") "regex" "(?:node|metadata)-.*;(.*)" "targetLabel" "node" }}
{{- $job := dict "sourceLabels" (list "__meta_kubernetes_pod_label_app_kubernetes_io_component") "targetLabel" "job" "replacement" "blindspot-exporter-$1" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "blindspot.metadata" (dict "root" . "labels" (include "blindspot.monitorLabels" (dict "root" . "labels" $v.podMonitor.labels "selector" "podMonitorSelector") | fromYaml)) }}
spec:
  selector:
    matchLabels: {{- include "blindspot.selector" . | nindent 6 }}
    matchExpressions: [{key: app.kubernetes.io/component, operator: NotIn, values: [cluster]}]
  podMetricsEndpoints: {{- include "blindspot.endpoint" (dict "root" . "job" "blindspot-exporter" "relabelings" (list $job $node)) | nindent 4 }}
{{- end }}
