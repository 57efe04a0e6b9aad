package podsecurity

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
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
}

const (
	// unownedFor is how long a rejection lasts if it cannot be known whether its pod is still wanted.
	unownedFor     = 2 * time.Hour
	mostRejections = 5000
)

// rejections remembers refusals for longer than the hour that their Events last.
type rejections struct {
	message *regexp.Regexp
	known   map[facts.Ref]rejection

	mu sync.Mutex
	// audited holds the stream's refusals until the next round, by creator and pod.
	audited map[[3]string]rejection
}

func newRejections() *rejections {
	return &rejections{
		// Warn and audit mode say "would violate".
		message: regexp.MustCompile(`(?s)(?:pods "([^"]*)" is forbidden: )?(?:violates PodSecurity "([\w:.]+)": |unable to validate against any security context constraint: )(.*)`),
		known:   map[facts.Ref]rejection{}, audited: map[[3]string]rejection{},
	}
}

func (r *rejections) parse(message, namespace string, last time.Time, count int) (rejection, bool) {
	if !strings.Contains(message, "violates PodSecurity") && !strings.Contains(message, "security context constraint") {
		return rejection{}, false
	}
	m := r.message.FindStringSubmatch(strings.ReplaceAll(message, `\"`, `"`))
	if m == nil {
		return rejection{}, false
	}
	// The random end of a generated name differs with every attempt.
	stem := m[1]
	if i := strings.LastIndex(stem, "-"); i >= 0 && len(stem)-i <= len("-xxxxx") {
		stem = stem[:i+1]
	}
	return rejection{pod: stem, policy: m[2], detail: text.Shorten(m[3], longestDetail), namespace: namespace, last: last, count: count}, true
}

func (r *rejections) audit(e facts.AuditEvent) {
	if e.Verb != "create" || e.Resource != "pods" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if refused, ok := r.parse(e.Message, e.Namespace, e.Time, 1); ok && len(r.audited) < mostRejections {
		key := [3]string{e.User, e.Namespace, refused.pod}
		refused.count += r.audited[key].count
		r.audited[key] = refused
	}
}

// current returns the rejections that still hold, by whom they concern.
func (r *rejections) current(o *observation, events []facts.Event, now time.Time) map[facts.Ref]rejection {
	note := func(ref facts.Ref, refused rejection) {
		if old, ok := r.known[ref]; ok && !refused.last.Before(old.last) || !ok && len(r.known) < mostRejections {
			r.known[ref] = refused
		}
	}
	for _, event := range events {
		if refused, ok := r.parse(event.Message, event.About.Namespace, event.Last, event.Count); ok {
			note(o.owners.Top(event.About), refused)
		}
	}
	r.mu.Lock()
	audited := r.audited
	r.audited = map[[3]string]rejection{}
	r.mu.Unlock()
	for key, refused := range audited {
		if ref, ok := blame(o, key[0], refused); ok {
			refused.count += r.known[ref].count
			note(ref, refused)
		}
	}
	// A ReplicaSet's condition lasts exactly as long as the refusals do.
	for _, u := range o.units {
		for _, maker := range u.makers {
			if refused, ok := r.parse(maker.Failure, u.Namespace, now, 1); ok {
				note(u.Ref, refused)
			}
		}
	}
	maps.DeleteFunc(r.known, func(ref facts.Ref, refused rejection) bool { return !stillHolds(o, ref, refused, now) })
	return r.known
}

// blame returns the workload that an audited pod is named after, or else the account that tried. A person saw the error for themselves.
func blame(o *observation, user string, refused rejection) (facts.Ref, bool) {
	for _, u := range o.byNamespace[refused.namespace] {
		if slices.ContainsFunc(u.makers, func(w *facts.Workload) bool { return refused.pod == w.Name+"-" }) {
			return u.Ref, true
		}
	}
	namespace, name, isAccount := facts.ServiceAccount(user)
	builtIn := namespace == "kube-system" && slices.Contains([]string{"replicaset-controller", "statefulset-controller", "daemon-set-controller", "job-controller"}, name)
	return facts.Ref{Kind: "ServiceAccount", Namespace: namespace, Name: name}, isAccount && !builtIn
}

func stillHolds(o *observation, ref facts.Ref, refused rejection, now time.Time) bool {
	newer := func(pod *facts.Pod) bool { return pod.Created.After(refused.last) }
	if u := o.byRef[ref]; u != nil && u.workload != nil {
		lacksPods := slices.ContainsFunc(u.makers, func(w *facts.Workload) bool { return !w.Idle && w.Existing < w.Wanted })
		return lacksPods && !slices.ContainsFunc(u.pods, newer)
	}
	if slices.Contains([]string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"}, ref.Kind) {
		return false // it was deleted, or has finished
	}
	if n, exists := o.namespaces[refused.namespace]; len(o.namespaces) > 0 && (!exists || n.labelled && refused.policy != "" && !strings.HasPrefix(refused.policy, string(n.enforced.Level))) {
		return false
	}
	return now.Sub(refused.last) < unownedFor && !slices.ContainsFunc(o.byNamespace[refused.namespace], func(u *unit) bool {
		return slices.ContainsFunc(u.pods, func(pod *facts.Pod) bool {
			return refused.pod != "" && strings.HasPrefix(pod.Name, refused.pod) && !pod.Created.Before(refused.last.Truncate(time.Second))
		})
	})
}
