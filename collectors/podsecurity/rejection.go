package podsecurity

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/pod-security-admission/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// rejection is a refusal to create a pod.
type rejection struct {
	// policy is "level:version", or empty for OpenShift's security context constraints.
	policy, detail string
	// pod is the pod's name, or the start of it.
	pod       string
	namespace string
	last      time.Time
	count     int
	heard     finding.Heard
}

const (
	podSecurityPhrase = "violates PodSecurity" // warn and audit mode say "would violate"
	sccPhrase         = "unable to validate against any security context constraint"

	longestDetail = 1200
	// unownedFor is how long a rejection lasts if it cannot be known whether its pod is still wanted.
	unownedFor = 2 * time.Hour
)

var rejectionPattern = regexp.MustCompile(
	`(?s)(?:pods "([^"]*)" is forbidden: )?(?:` + podSecurityPhrase + ` "([\w:.]+)": |` + sccPhrase + `: )(.*)`)

// parseRejection returns one rejection, from what only the control plane writes.
func parseRejection(message, namespace string, at time.Time) (rejection, bool) {
	if !strings.Contains(message, podSecurityPhrase) && !strings.Contains(message, sccPhrase) {
		return rejection{}, false
	}
	m := rejectionPattern.FindStringSubmatch(strings.ReplaceAll(message, `\"`, `"`))
	if m == nil {
		return rejection{}, false
	}
	// The random end of a generated name differs with every attempt.
	stem := m[1]
	if i := strings.LastIndex(stem, "-"); i >= 0 && len(stem)-i <= len("-xxxxx") {
		stem = stem[:i+1]
	}
	return rejection{
		pod: stem, policy: m[2], detail: text.Shorten(m[3], longestDetail),
		namespace: namespace, last: at, count: 1,
	}, true
}

func (r rejection) level() api.Level {
	level, _, _ := strings.Cut(r.policy, ":")
	return api.Level(level)
}

// whom returns the workload that an audited pod is named after, or else the
// account that tried to create it. A person has seen the error for themselves.
func (r rejection) whom(o observation, user string) (facts.Ref, bool) {
	for _, u := range o.byNamespace[r.namespace] {
		if slices.ContainsFunc(u.makers, func(w *facts.Workload) bool { return r.pod == w.Name+"-" }) {
			return u.Ref, true
		}
	}
	controllers := []string{"replicaset-controller", "statefulset-controller", "daemon-set-controller", "job-controller"}
	namespace, name, isAccount := facts.ServiceAccount(user)
	builtIn := namespace == "kube-system" && slices.Contains(controllers, name)
	return facts.Ref{Kind: "ServiceAccount", Namespace: namespace, Name: name}, isAccount && !builtIn
}

// stillHolds reports whether the pod is still wanted, and nothing shows that it would now be admitted.
func (r rejection) stillHolds(o observation, ref facts.Ref) bool {
	if u := o.byRef[ref]; u != nil && u.workload != nil {
		lacksPods := slices.ContainsFunc(u.makers, func(w *facts.Workload) bool { return !w.Idle && w.Existing < w.Wanted })
		return lacksPods && !slices.ContainsFunc(u.pods, func(pod *facts.Pod) bool { return pod.Created.After(r.last) })
	}
	if isWorkloadKind(ref.Kind) { // it was deleted, or has finished
		return false
	}
	n, exists := o.levels[r.namespace]
	relabelled := n.labelled && r.policy != "" && r.level() != n.enforced.Level
	if o.namespaces.Known() && !exists || relabelled {
		return false
	}
	admitted := slices.ContainsFunc(o.byNamespace[r.namespace], func(u *unit) bool { return slices.ContainsFunc(u.pods, r.disprovedBy) })
	return !admitted && o.now.Sub(r.last) < unownedFor
}

func (r rejection) disprovedBy(pod *facts.Pod) bool {
	return r.pod != "" && strings.HasPrefix(pod.Name, r.pod) && !pod.Created.Before(r.last.Truncate(time.Second))
}
