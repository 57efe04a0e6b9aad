package rbac

import (
	"regexp"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// explanation is why a request is refused.
type explanation struct {
	cause finding.Cause
	// detail adds to the evidence, and advice comes before any grant.
	detail, advice string
	// toGrant, if set, are the rights to grant in place of those that were refused.
	toGrant []facts.Access
}

// harmless causes are counted and never alert.
func harmless(cause finding.Cause) bool {
	return slices.Contains([]finding.Cause{
		finding.CauseProbing, finding.CauseNowAllowed, finding.CauseWebSocketFallback, finding.CauseAnonymous,
	}, cause)
}

// explain says why a request was refused. p is nil if the roles cannot be read.
func explain(r *refusal, p *policy) explanation {
	switch {
	case r.nowAllowed:
		return explanation{cause: finding.CauseNowAllowed, advice: "Nothing: an access review allows this now."}
	case r.subject == anonymous:
		return explanation{
			cause:  finding.CauseAnonymous,
			advice: "Nothing, unless this is a client of yours that has lost its credentials.",
		}
	case r.class == aggregated:
		return explainAggregated(r)
	case isNode(r.subject):
		return explainNode(r.latest)
	case r.class == impersonation:
		return explanation{
			cause:  finding.CauseImpersonationDenied,
			detail: "The subject may not impersonate this. Each user-extra key needs a grant of its own.",
		}
	case r.class == escalation:
		return explainEscalation(r.needs())
	case r.class == finalizers:
		return explainFinalizers(r.needs())
	case p == nil:
		return explanation{cause: finding.CauseRuleMissing}
	case fallsBackToSPDY(r, p):
		return explanation{
			cause:  finding.CauseWebSocketFallback,
			advice: "Nothing: refused on WebSocket, the client goes on over SPDY, which it may use.",
		}
	}
	return explainByRoles(r, p)
}

// explainAggregated never leads to a grant: the API server has allowed the request.
func explainAggregated(r *refusal) explanation {
	const allowed = "The API server allows this, and the server behind it answers 403"
	if user, _, quoted := quotedRefusal(r.latest); quoted && user != r.subject {
		if user != anonymous {
			user = "another user, probably that of the API server's proxy certificate"
		}
		return explanation{
			cause:  finding.CauseIdentityNotForwarded,
			detail: allowed + ", because it takes the caller for " + user + ".",
			advice: "Check the API server's --proxy-client-cert-file, --requestheader-client-ca-file and " +
				"--requestheader-allowed-names, then restart the aggregated server. A grant to that user would open it to every caller.",
		}
	}
	return explanation{
		cause:  finding.CauseUnexplained,
		detail: allowed + ". That is an aggregated server, or for a pod's subresource the kubelet.",
		advice: "Repeat the request with kubectl to see the error, and read that server's log. " +
			"If the error names another user, check the API server's --requestheader flags. A grant to the subject will not help.",
	}
}

var actsAsAnotherNode = regexp.MustCompile("same name as the requesting node|only its own|can only access")

func explainNode(e facts.AuditEvent) explanation {
	if actsAsAnotherNode.MatchString(e.Reason + e.Message) {
		return explanation{
			cause:  finding.CauseNodeIdentityMismatch,
			detail: "The kubelet authenticates as one node and acts as another.",
			advice: "Make the name in the kubelet's client certificate agree with its --hostname-override, " +
				"and do not copy certificates between nodes. A Role is the wrong fix.",
		}
	}
	return explanation{
		cause:  finding.CauseNodeRefused,
		detail: "The Node authorizer lets a kubelet read only what its own pods use.",
		advice: "See whether the kubelet still runs a pod that the API server has forgotten, " +
			"or whether another agent uses its credentials. A Role is the wrong fix.",
	}
}

func explainEscalation(lacking []facts.Access) explanation {
	const rule = "The subject may write roles, but not grant rights that it lacks itself"
	if len(lacking) == 0 {
		return explanation{
			cause: finding.CauseEscalationPrevented, detail: rule + ".",
			advice: "The audit log does not name those rights. Find them in the error that the client got.",
		}
	}
	rights := make([]string, len(lacking))
	for i, a := range lacking {
		rights[i] = describe(a)
	}
	return explanation{cause: finding.CauseEscalationPrevented, detail: rule + ": " + text.List(rights) + "."}
}

func explainFinalizers(lacking []facts.Access) explanation {
	x := explanation{
		cause:  finding.CauseFinalizersPermission,
		detail: "Setting blockOwnerDeletion takes the right to update the finalizers of the owner, not of this object.",
	}
	if len(lacking) == 0 {
		x.advice = "Add to the subject's role: " +
			"{apiGroups: [OWNER_GROUP], resources: [OWNERS/finalizers], verbs: [update]}. " +
			"Audit at level Request would name the owner."
	}
	return x
}

// fallsBackToSPDY recognises a stream that is refused as a WebSocket's get, and allowed as SPDY's create.
func fallsBackToSPDY(r *refusal, p *policy) bool {
	a := r.access
	if a.Verb != "get" || !isStream(a) {
		return false
	}
	a.Verb, a.Name = "create", r.latest.Name
	return p.allows(r.subject, r.latest.Groups, a)
}

func explainByRoles(r *refusal, p *policy) explanation {
	user, groups, a := r.subject, r.latest.Groups, r.needs()[0]
	x := nearMiss(p, user, groups, a)
	// A missing role or a wrong binding has advice of its own. It is certain, so no edit of another role outweighs it.
	if x.advice == "" {
		if edit, ok := explainByEdit(p, user, groups, a, r.first); ok {
			return edit
		}
	}
	if a.Name != "" && x.cause == finding.CauseVerbMissing && p.watchesAll(user, groups, a) {
		a.Name = ""
		x.toGrant = []facts.Access{a}
		x.detail += " The subject watches all of these objects, so the grant names none."
	}
	return x
}
