package rbac

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding/findingtest"
)

const account = "system:serviceaccount:b:ctl"

// repeated returns n refusals of a request, gap apart.
func repeated(e facts.AuditEvent, gap time.Duration, n int) (events []facts.AuditEvent) {
	for _, offset := range every(gap, n) {
		e.Time, e.Code = time.Unix(1_700_000_000, 0).Add(offset), cmp.Or(e.Code, 403)
		events = append(events, e)
	}
	return events
}

func forbidden(user, verb, resource string) facts.AuditEvent {
	e := facts.AuditEvent{User: user, Decision: "forbid", Access: facts.Access{Verb: verb}}
	e.Resource, e.Subresource, _ = strings.Cut(resource, "/")
	return e
}

func TestCheckDenials(t *testing.T) {
	loop := func(e facts.AuditEvent) []facts.AuditEvent { return repeated(e, 17*time.Second, 10) }
	var probe, race []facts.AuditEvent
	for i := range 30 {
		probe = append(probe, repeated(forbidden(account, "list", fmt.Sprint("kind", i)), 10*time.Minute, 5)...)
		e := forbidden("system:node:a", "get", "secrets")
		e.Name, e.Reason, e.Time, e.Code = fmt.Sprint(i), "no relationship found between node 'a' and this object", time.Unix(int64(1_700_000_000+10*i), 0), 403
		race = append(race, e)
	}
	admitted := func(message string) facts.AuditEvent {
		return facts.AuditEvent{User: account, Decision: "allow", Message: message}
	}
	secret := forbidden(account, "get", "secrets")
	secret.Name, secret.Pod = "db", "ctl-abc"
	role := facts.Role{Ref: facts.Ref{Kind: "ClusterRole", Name: "r"}, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods/exec"}, Verbs: []string{"create"}}}}
	p := newPolicy([]facts.Role{role}, []facts.Binding{{Ref: facts.Ref{Kind: "ClusterRoleBinding", Name: "b"}, Role: role.Ref, Subjects: []rbacv1.Subject{{Kind: "User", Name: "support"}}}})
	const looping = "warning RBACDenialLoop/rule_missing"

	for name, test := range map[string]struct {
		events   []facts.AuditEvent
		want     string
		mentions []string
	}{
		"one subject, one finding":         {append(loop(forbidden(account, "list", "pods")), loop(forbidden(account, "watch", "pods"))...), looping, []string{`verbs: ["list", "watch"]`}},
		"a dangerous right":                {loop(secret), looping, []string{"dangerous", `resourceNames: ["db"]`, "pod ctl-abc"}},
		"a person's name":                  {loop(forbidden("alice@example.com", "get", "pods")), looping, []string{"User user-ff8d9819fc0e", `name: "USER_NAME"`}},
		"F13 burst":                        {repeated(forbidden("system:kube-scheduler", "list", "pods"), 10*time.Millisecond, 500), "info RBACDenied/rule_missing", nil},
		"F14 node race":                    {race, "", nil},
		"a node that insists":              {loop(race[0]), "warning RBACDenialLoop/node_refused", []string{"A Role is the wrong fix"}},
		"F15 probing":                      {probe, "info RBACDenied/probing", []string{"Do not grant"}},
		"F15 a loop among probes":          {append(loop(forbidden(account, "list", "pods")), probe...), looping + "; info RBACDenied/probing", nil},
		"F16 anonymous":                    {loop(facts.AuditEvent{User: anonymous, Decision: "forbid", Access: facts.Access{Verb: "get", Path: "/"}}), "info RBACDenied/anonymous", nil},
		"F16 exec fallback":                {loop(forbidden("support", "get", "pods/exec")), "info RBACDenied/websocket_fallback", nil},
		"R10 every 15 minutes":             {repeated(forbidden(account, "create", "pods/exec"), 15*time.Minute, 4), looping, []string{"every 15 minutes"}},
		"Pod Security":                     {loop(admitted(`pods "a" is forbidden: violates PodSecurity "baseline:latest"`)), "", nil},
		"quota":                            {loop(admitted("exceeded quota: q")), "", nil},
		"a webhook":                        {loop(facts.AuditEvent{User: account, Message: `admission webhook "a" denied the request: User "x" cannot`}), "", nil},
		"R07 in the newer words":           {loop(facts.AuditEvent{User: account, Message: `User "u" cannot impersonate-on:user-info:get resource "pods" in API group ""`}), "warning RBACDenialLoop/impersonation_denied", []string{`"impersonate-on:user-info:get"`}},
		"an expired token":                 {loop(facts.AuditEvent{Code: 401, SourceIP: "203.0.113.9", Access: facts.Access{Verb: "get", Resource: "pods"}}), "warning RBACAuthenticationFailing/unauthorized", []string{"Client 203.0.113.9"}},
		"a token that is renewed":          {repeated(facts.AuditEvent{Code: 401, SourceIP: "203.0.113.9", Access: facts.Access{Verb: "get", Resource: "pods"}}, time.Hour, 5), "", nil},
		"F14 with every run of a job":      {repeated(race[0], 15*time.Minute, 5), "", nil},
		"asking for priority and fairness": {loop(facts.AuditEvent{User: account, Decision: "forbid", Access: facts.Access{Verb: "head", Path: "/livez/ping"}}), "", nil},
		"a health check":                   {loop(facts.AuditEvent{Code: 401, SourceIP: "203.0.113.9", Access: facts.Access{Verb: "get", Path: "/healthz"}}), "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := &collector{config: Config{LoopDuration: time.Minute, WholeLog: true}, tracker: newTracker(1000, time.Minute)}
			for _, e := range test.events {
				if r, refused := newClassifier().classify(e); refused {
					c.tracker.add(r, e)
				}
			}
			denials, _ := c.tracker.snapshot(time.Time{})
			findings := checkDenials(c.current(denials, time.Now()), p, "hash")
			findingtest.Expect(t, findings, test.want, test.mentions...)
			if said := fmt.Sprintf("%#v", findings); len(denials) == 0 || strings.Contains(said, "alice") || strings.Contains(said, "system:node:") && strings.Contains(said, "kubectl apply") {
				t.Errorf("%d denials were counted, and it says: %s", len(denials), said)
			}
		})
	}
}

func FuzzGrantKeepsTextAsText(f *testing.F) {
	f.Add("a\nEOF\n$(b)", `"]}, {verbs: ["*`)
	f.Fuzz(func(t *testing.T, user, resource string) {
		user, resource = "u"+strings.ToValidUTF8(user, ""), "r"+strings.ToValidUTF8(resource, "")
		lines := strings.Split(grant(user, []facts.Access{{Verb: "get", Resource: resource}}), "\n")
		var role rbacv1.ClusterRole
		var binding rbacv1.ClusterRoleBinding
		if len(lines) != 14 || yaml.Unmarshal([]byte(strings.Join(lines[2:7], "\n")), &role) != nil || yaml.Unmarshal([]byte(strings.Join(lines[8:13], "\n")), &binding) != nil ||
			len(role.Rules) != 1 || role.Rules[0].Resources[0] != resource || binding.Subjects[0].Name != user {
			t.Errorf("got %q", lines)
		}
	})
}

func FuzzMessages(f *testing.F) {
	f.Add(`{APIGroups:[""], Resources:["pods" "a/b"], Verbs:["get"]}` + "\n" + `{NonResourceURLs:["/a"], Verbs:["get"]}`)
	f.Add("a/b=get:c.d/e@f")
	f.Fuzz(func(t *testing.T, message string) {
		if n, err := parseNeed(message); len(rulesIn(message, "")) > 200 || err == nil && (n.user == "" || n.access.Resource == "") {
			t.Errorf("%q gave %+v", message, n)
		}
	})
}
