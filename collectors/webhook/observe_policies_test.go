package webhook

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// policy is a "Validating" or "Mutating" admission policy on pods, and its binding.
func policy(kind, policySpec, bindingSpec string) string {
	version := map[string]string{"Validating": "v1", "Mutating": "v1beta1"}[kind]
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/%s, kind: %sAdmissionPolicy, metadata: {name: limits},
		spec: {matchConstraints: {resourceRules: [{resources: [pods]}]}, %s}}
---
{apiVersion: admissionregistration.k8s.io/%[1]s, kind: %[2]sAdmissionPolicyBinding, metadata: {name: limits}, spec: {policyName: limits, %[4]s}}`,
		version, kind, policySpec, bindingSpec)
}

func TestPolicyParameters(t *testing.T) {
	const (
		configMaps = "paramKind: {apiVersion: v1, kind: ConfigMap}"
		named      = "paramRef: {namespace: default, name: limits, parameterNotFoundAction: Deny}"
		parameter  = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: limits}}"
		missing    = "AdmissionPolicyBroken/param_missing"
	)
	scenarios(t, map[string]func(*world){
		"missing, with no traffic": func(w *world) {
			w.Apply(policy("Validating", configMaps, named), strings.Replace(parameter, "limits", "other", 1))
			w.expect("critical "+missing, "ConfigMap limits in namespace default", "will fail")
			w.Apply(parameter)
			w.expect("")
		},
		"missing, with a victim": func(w *world) {
			w.Apply(policy("Validating", configMaps, named), refusedDeployment("web", policyDenies+"failed to configure binding: no params found", time.Hour))
			w.expect("critical "+missing, "matches fail", "default/web")
		},
		"of a mutating policy that fails open": func(w *world) {
			w.Apply(policy("Mutating", configMaps+", failurePolicy: Ignore", named))
			w.expect("warning "+missing, "MutatingAdmissionPolicy", "skipped")
		},
		"allowed to be missing": func(w *world) {
			w.Apply(policy("Validating", configMaps, strings.Replace(named, "Deny", "Allow", 1)))
			w.expect("")
		},
		"of a kind that is not served": func(w *world) {
			w.Apply(policy("Validating", "paramKind: {apiVersion: example.com/v1, kind: Limit}", named))
			w.expect("critical AdmissionPolicyBroken/param_kind_missing", "Limit in example.com/v1")
		},
		"in a namespace, of a kind that has none": func(w *world) {
			w.Apply(policy("Validating", "paramKind: {apiVersion: example.com/v1, kind: Widget}", named))
			w.expect("critical AdmissionPolicyBroken/param_scope")
		},
		"that the exporter may not list": func(w *world) {
			w.deny(func(a facts.Access) bool { return a.Resource == "configmaps" })
			w.Apply(policy("Validating", configMaps, named))
			w.expectGap(w.expect(""), "policy-parameters/not_configured")
		},
	})
}
