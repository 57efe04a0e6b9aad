package rbac

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

func TestAGroupWithManyBindingsIsExplainedByTheNearest(t *testing.T) {
	const namespaces = 1000
	role := facts.Role{
		Ref:   facts.Ref{Kind: "ClusterRole", Name: "reader"},
		Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"pods"}}},
	}
	var bindings []facts.Binding
	for i := range namespaces {
		bindings = append(bindings, facts.Binding{
			Ref:  facts.Ref{Kind: "RoleBinding", Namespace: fmt.Sprint("team-", i), Name: "staff"},
			Role: role.Ref, Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "staff"}},
		})
	}
	p, groups := newPolicy([]facts.Role{role}, bindings), []string{"staff"}
	if bound, all := p.boundNear("alice", groups, "team-900"); all || len(bound) > namespaces/10 {
		t.Errorf("%d bindings are looked at", len(bound))
	}
	get := facts.Access{Verb: "get", Resource: "pods", Namespace: "team-900"}
	list, elsewhere := get, get
	list.Verb, elsewhere.Namespace = "list", "shop"
	if !p.allows("alice", groups, get) || p.allows("alice", groups, list) || p.allows("alice", groups, elsewhere) {
		t.Error("the roles are misread")
	}
	if x := nearMiss(p, "alice", groups, list); x.cause != finding.CauseVerbMissing || !strings.Contains(x.detail, "team-900") {
		t.Errorf("got %+v", x)
	}
	if x := nearMiss(p, "alice", groups, elsewhere); x.cause != finding.CauseScopeMismatch {
		t.Errorf("got %+v", x)
	}
}
