{{- $v := .Values }}
{{- /* RBAC cannot limit a right to dry runs. Admission can. */}}
{{- if and ($v.dryRun).enabled ($v.dryRun).rules $v.dryRun.guard }}
{{- $name := include "blindspot.fullname" . }}
{{- $namespace := include "blindspot.namespace" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "blindspot.metadata" (dict "root" . "suffix" "dry-run" "namespace" false) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $v.dryRun.rules }}
      - {{ dict "apiGroups" .apiGroups "apiVersions" (list "*") "resources" .resources "operations" (list "CREATE" "UPDATE") | toJson }}
      {{- end }}
  matchConditions:
    - name: exporter
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:{{ include "blindspot.serviceAccount" . }}"
  validations:
    - message: blindspot-exporter may write only as a dry run
      expression: >-
        request.dryRun ||
        request.resource.resource == "configmaps" && request.namespace == "{{ $namespace }}" && request.name.startsWith("{{ $name }}-state")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "blindspot.metadata" (dict "root" . "suffix" "dry-run" "namespace" false) }}
spec:
  policyName: {{ $name }}-dry-run
  validationActions: [Deny]
{{- end }}
