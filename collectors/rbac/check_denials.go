package rbac

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// refusal is a denial that is to be reported.
type refusal struct {
	denial
	// every is the period of its loop, or 0.
	every      time.Duration
	nowAllowed bool
}

// checkDenials makes one finding of each subject and cause. Refusals come most frequent first.
func checkDenials(refusals []refusal) (findings []finding.Finding) {
	type key struct {
		subject    string
		nowAllowed bool
	}
	var order []key
	groups := map[key][]refusal{}
	for _, r := range refusals {
		k := key{r.subject, r.nowAllowed}
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k] = append(groups[k], r)
	}
	for _, k := range order {
		f := finding.Finding{Reason: finding.RBACDenied, Cause: "rule_missing", Severity: finding.Info, Object: subjectObject(k.subject)}
		var requests []kube.Access
		var told []string
		for _, r := range groups[k] {
			f.Count += r.count
			requests, told = append(requests, r.access), append(told, r.String())
			if r.every > 0 && !r.nowAllowed {
				f.Reason, f.Severity = finding.RBACDenialLoop, finding.Warning
			}
		}
		f.Evidence = "Refused: " + text.List(told) + "." + caller(groups[k][0].latest)
		f.Fix = "If it should have this access, apply the smallest rule that allows it:" + grant(k.subject, requests)
		if k.nowAllowed {
			f.Cause, f.Fix = "now_allowed", "Nothing: an access review allows this now."
		}
		findings = append(findings, f)
	}
	return findings
}

func (r refusal) String() string {
	pace := ""
	if r.every > 0 {
		pace = ", every " + text.Duration(r.every)
	}
	return fmt.Sprintf("%s (%s%s, last %s)", describe(r.access), text.Count(r.count, "time"), pace, text.Time(r.last))
}

func caller(e audit.Event) string {
	var parts []string
	for _, part := range [][2]string{{"pod ", e.Pod}, {"impersonated by ", e.Impersonator}, {"address ", e.SourceIP}, {"user agent ", e.UserAgent}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " Caller: " + strings.Join(parts, ", ") + "."
}

func subjectObject(user string) finding.Object {
	if namespace, name, ok := serviceAccount(user); ok {
		return finding.Object{Kind: "ServiceAccount", Namespace: namespace, Name: name}
	}
	return finding.Object{Kind: "User", Name: cmp.Or(user, "unknown")}
}
