package rbac

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// need is a right that the user declared a subject must have.
type need struct {
	user   string
	access facts.Access
}

// parseNeed parses SUBJECT=VERB:RESOURCE[.GROUP][/SUBRESOURCE][@NAMESPACE].
func parseNeed(spec string) (need, error) {
	m := regexp.MustCompile(`^(.+)=([\w*-]+):([\w*-]+)(?:\.([\w.-]+))?(?:/([\w-]+))?(?:@([\w-]+))?$`).FindStringSubmatch(spec)
	if m == nil {
		return need{}, fmt.Errorf("--rbac.need=%q is not SUBJECT=VERB:RESOURCE[.GROUP][/SUBRESOURCE][@NAMESPACE], where SUBJECT is NAMESPACE/ACCOUNT or a user name", spec)
	}
	n := need{user: m[1], access: facts.Access{Verb: m[2], Resource: m[3], Group: m[4], Subresource: m[5], Namespace: m[6]}}
	if regexp.MustCompile(`^[a-z0-9-]+/[a-z0-9.-]+$`).MatchString(n.user) {
		n.user = "system:serviceaccount:" + strings.Replace(n.user, "/", ":", 1)
	}
	return n, nil
}

// checkNeed reports a declared need that an access review has refused.
func checkNeed(n need, p *policy, names UserNames) finding.Finding {
	x, user := p.nearMiss(n.user, nil, n.access), names.show(n.user)
	object := subjectObject(user)
	object.Item = describe(n.access)
	return finding.Finding{
		Reason: finding.RBACAccessMissing, Cause: x.cause, Severity: finding.Warning, Object: object,
		Evidence: strings.TrimSpace("It is declared to need this, and an access review refuses it. " + x.detail),
		Fix:      cmp.Or(remedy(x, names.toBind(n.user), []facts.Access{n.access}), "A node gets its rights from the Node authorizer. A Role is the wrong fix."),
	}
}
