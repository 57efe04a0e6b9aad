package objects_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/sourcetest"
)

func TestChangesAreFoundByWhatTheyConcern(t *testing.T) {
	written := func(field string, ago time.Duration) string {
		return fmt.Sprintf(`creationTimestamp: "2000-01-01T00:00:00Z", managedFields: [{manager: helm, time: %q, fieldsV1: {%q: {}}}]`,
			time.Now().Add(-ago).Format(time.RFC3339), field)
	}
	namespace := func(name, field string, ago time.Duration) string {
		return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + ", " + written(field, ago) + "}}"
	}
	const level = "f:pod-security.kubernetes.io/enforce"
	cluster := sourcetest.New(t, namespace("tightened", level, time.Minute), namespace("long-ago", level, 90*time.Minute), namespace("annotated", "f:team", 0),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: a, name: b, `+written("f:subjects", 0)+`},
			subjects: [{kind: ServiceAccount, name: robot}]}`)
	cluster.Source.Namespaces.Observe(t.Context())
	cluster.Source.Bindings.Observe(t.Context())
	for object, want := range map[finding.Object]string{
		{Kind: "Namespace", Name: "tightened"}:                  "Namespace tightened was changed at",
		{Kind: "Namespace", Name: "long-ago"}:                   "",
		{Kind: "Namespace", Name: "annotated"}:                  "",
		{Kind: "ServiceAccount", Namespace: "a", Name: "robot"}: "RoleBinding a/b was changed at",
		{Kind: "ServiceAccount", Namespace: "c", Name: "robot"}: "",
	} {
		changes := cluster.Source.Changes([]finding.Object{object}, time.Now().Add(-time.Hour))
		if got := fmt.Sprint(changes); (len(changes) == 0) != (want == "") || !strings.Contains(got, want) || want != "" && changes[0].By != "helm" {
			t.Errorf("%s: got %s", object, got)
		}
	}
}
