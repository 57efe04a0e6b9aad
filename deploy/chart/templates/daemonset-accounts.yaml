{{- $v := .Values }}
{{- if and $v.serviceAccount.create $v.rbac.create }}
{{- /* The account of nodeFiles and metadata has no rights. Its value says whether its pods use the host. */}}
{{- $accounts := dict }}
{{- if $v.auditFiles.enabled }}{{ $_ := set $accounts "audit-files" true }}{{ end }}
{{- if or $v.nodeFiles.enabled $v.metadata.enabled }}{{ $_ := set $accounts "node" (or $v.nodeFiles.enabled $v.metadata.host) }}{{ end }}
{{- range $suffix, $usesHost := $accounts }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "blindspot.metadata" (dict "root" $ "suffix" $suffix) }}
{{- if and $usesHost ($.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "blindspot.metadata" (dict "root" $ "suffix" (print $suffix "-scc")) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects: [{kind: ServiceAccount, name: {{ include "blindspot.fullname" $ }}-{{ $suffix }}, namespace: {{ include "blindspot.namespace" $ }}}]
{{- end }}
{{- end }}
{{- end }}
