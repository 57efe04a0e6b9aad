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

// grant returns the lines of the smallest roles and bindings that allow the requests.
func grant(user string, requests []facts.Access) (yaml []string) {
	byNamespace := map[string][]facts.Access{}
	for _, a := range requests {
		byNamespace[a.Namespace] = append(byNamespace[a.Namespace], a)
	}
	for i, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		if i > 0 {
			yaml = append(yaml, "---")
		}
		yaml = append(yaml, roleAndBinding(user, namespace, byNamespace[namespace])...)
	}
	return yaml
}

// quote writes a YAML string that stays a string, on one line, whatever it holds.
func quote(s string) string { return strconv.QuoteToASCII(s) }

func roleAndBinding(user, namespace string, requests []facts.Access) []string {
	const apiVersion = "apiVersion: rbac.authorization.k8s.io/v1"
	stem, subject := user, fmt.Sprintf("{kind: User, apiGroup: rbac.authorization.k8s.io, name: %s}", quote(user))
	if accountNamespace, account, ok := facts.ServiceAccount(user); ok {
		stem = account
		subject = fmt.Sprintf("{kind: ServiceAccount, namespace: %s, name: %s}", quote(accountNamespace), quote(account))
	}
	rules := rulesFor(requests)
	name := roleName(stem, user+strings.Join(rules, "\n")+"\n")
	kind, metadata := "ClusterRole", fmt.Sprintf("metadata: {name: %s}", name)
	if namespace != "" {
		kind, metadata = "Role", fmt.Sprintf("metadata: {name: %s, namespace: %s}", name, quote(namespace))
	}
	role := []string{apiVersion, "kind: " + kind, metadata, "rules:"}
	binding := []string{
		apiVersion, "kind: " + kind + "Binding", metadata,
		fmt.Sprintf("roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s}", kind, name),
		fmt.Sprintf("subjects: [%s]", subject),
	}
	return slices.Concat(role, rules, []string{"---"}, binding)
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// roleName ends in a digest of the grant, so that applying one fix never overwrites another.
func roleName(stem, content string) string {
	const longestStem = 40
	stem = notAlphanumeric.ReplaceAllString(strings.ToLower(stem), "-")
	stem = strings.Trim(stem[:min(len(stem), longestStem)], "-")
	sum := sha256.Sum256([]byte(content))
	return strings.TrimLeft(fmt.Sprintf("%s-grant-%x", stem, sum[:3]), "-")
}

func rulesFor(requests []facts.Access) (rules []string) {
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
	for _, target := range slices.Sorted(maps.Keys(verbs)) {
		slices.Sort(verbs[target])
		list := strings.Join(slices.Compact(verbs[target]), ", ")
		rules = append(rules, fmt.Sprintf("- {%s, verbs: [%s]}", target, list))
	}
	return rules
}
