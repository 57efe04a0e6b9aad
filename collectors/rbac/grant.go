package rbac

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func resourceOf(a facts.Access) string {
	if a.Subresource != "" {
		return a.Resource + "/" + a.Subresource
	}
	return a.Resource
}

// describe words a request: "list endpointslices.discovery.k8s.io in namespace shop".
func describe(a facts.Access) string {
	if a.Resource == "" {
		return a.Verb + " " + a.Path
	}
	what := a.Verb + " " + resourceOf(a)
	if a.Group != "" {
		what += " (" + a.Group + ")"
	}
	if a.Namespace == "" {
		return what + " at the cluster scope"
	}
	return what + " in namespace " + a.Namespace
}

// grant returns a command that applies the smallest roles and bindings that allow the requests.
func grant(user string, requests []facts.Access) string {
	byNamespace := map[string][]facts.Access{}
	for _, a := range requests {
		byNamespace[a.Namespace] = append(byNamespace[a.Namespace], a)
	}
	var documents []string
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		documents = append(documents, roleAndBinding(user, namespace, byNamespace[namespace]))
	}
	return "\n  kubectl apply -f - <<'EOF'\n" + strings.Join(documents, "---\n") + "EOF"
}

// quote writes a YAML string that stays a string, on one line, whatever it holds.
func quote(s string) string { return strconv.QuoteToASCII(s) }

func roleAndBinding(user, namespace string, requests []facts.Access) string {
	kind, subject, stem := "ClusterRole", fmt.Sprintf("{kind: User, apiGroup: rbac.authorization.k8s.io, name: %s}", quote(user)), user
	if accountNamespace, account, ok := facts.ServiceAccount(user); ok {
		subject, stem = fmt.Sprintf("{kind: ServiceAccount, namespace: %s, name: %s}", quote(accountNamespace), quote(account)), account
	}
	rules := rulesFor(requests)
	name := roleName(stem, user+rules)
	metadata := "name: " + name
	if namespace != "" {
		kind, metadata = "Role", metadata+", namespace: "+quote(namespace)
	}
	return fmt.Sprintf(`apiVersion: rbac.authorization.k8s.io/v1
kind: %[1]s
metadata: {%[2]s}
rules:
%[3]s---
apiVersion: rbac.authorization.k8s.io/v1
kind: %[1]sBinding
metadata: {%[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[4]s}
subjects: [%[5]s]
`, kind, metadata, rules, name, subject)
}

// roleName ends in a digest of the grant, so that applying one fix never overwrites another.
func roleName(stem, content string) string {
	const longestStem = 40
	stem = regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(stem), "-")
	sum := sha256.Sum256([]byte(content))
	return strings.TrimLeft(fmt.Sprintf("%s-grant-%x", strings.Trim(stem[:min(len(stem), longestStem)], "-"), sum[:3]), "-")
}

func rulesFor(requests []facts.Access) string {
	verbs := map[string][]string{}
	for _, a := range requests {
		target := fmt.Sprintf("apiGroups: [%s], resources: [%s]", quote(a.Group), quote(resourceOf(a)))
		if a.Name != "" {
			target += fmt.Sprintf(", resourceNames: [%s]", quote(a.Name))
		}
		if a.Resource == "" {
			target = fmt.Sprintf("nonResourceURLs: [%s]", quote(a.Path))
		}
		verbs[target] = append(verbs[target], quote(a.Verb))
	}
	var rules strings.Builder
	for _, target := range slices.Sorted(maps.Keys(verbs)) {
		slices.Sort(verbs[target])
		fmt.Fprintf(&rules, "- {%s, verbs: [%s]}\n", target, strings.Join(slices.Compact(verbs[target]), ", "))
	}
	return rules.String()
}
