package rbac

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func FuzzGrantKeepsTextAsText(f *testing.F) {
	f.Add("a\nEOF\n$(b)", `"]}, {verbs: ["*`)
	f.Fuzz(func(t *testing.T, user, resource string) {
		user, resource = "u"+strings.ReplaceAll(strings.ToValidUTF8(user, ""), "\ufffd", ""), "r"+strings.ToValidUTF8(resource, "")
		fix := remedy(explanation{}, user, proposal{rights: []facts.Access{{Verb: "get", Resource: resource}}})
		lines := strings.Split(fix[len(fix)-1].Text, "\n")
		if len(lines) != 13 || lines[0] != "kubectl apply -f - <<'EOF'" {
			t.Fatalf("got %q", lines)
		}
		var role rbacv1.ClusterRole
		var binding rbacv1.ClusterRoleBinding
		if yaml.Unmarshal([]byte(strings.Join(lines[1:6], "\n")), &role) != nil ||
			yaml.Unmarshal([]byte(strings.Join(lines[7:12], "\n")), &binding) != nil ||
			len(role.Rules) != 1 || role.Rules[0].Resources[0] != resource || binding.Subjects[0].Name != user {
			t.Errorf("got %q", lines)
		}
	})
}
