package rbac

import (
	"encoding/json"
	"fmt"
	"html"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// message words the refusal of a request, which is written as for forbidden, as the API server does.
func message(name, request string) string {
	a := forbidden(name, request).Access
	if a.Path != "" {
		return fmt.Sprintf("forbidden: User %q cannot %s path %q", name, a.Verb, a.Path)
	}
	object, scope := strings.TrimSuffix(a.Resource+"."+a.Group, "."), "at the cluster scope"
	if a.Name != "" {
		object += " " + strconv.Quote(a.Name)
	}
	if a.Namespace != "" {
		scope = "in the namespace " + strconv.Quote(a.Namespace)
	}
	return fmt.Sprintf("%s is forbidden: User %q cannot %s resource %q in API group %q %s", object, name, a.Verb, resourceOf(a), a.Group, scope)
}

func TestMessagesAreFoundHoweverTheyAreWrapped(t *testing.T) {
	status := func(s string) string {
		body, _ := json.Marshal(map[string]string{"kind": "Status", "message": s})
		return string(body)
	}
	replacing := func(with string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, `"`, with) }
	}
	for name, wrap := range map[string]func(string) string{
		"plain":               func(s string) string { return "\x1b[31mERROR\x1b[0m " + s + `: RBAC: role "a" not found` },
		"logfmt":              func(s string) string { return "level=error err=" + strconv.Quote(s) },
		"a response's body":   func(s string) string { return "HTTP response body: " + status(s) },
		"a body in JSON":      func(s string) string { return status(status(s)) },
		"and quoted again":    func(s string) string { return strconv.Quote(status(status(s))) },
		"Unicode escapes":     replacing(`\u0022`),
		"those, quoted again": func(s string) string { return strconv.Quote(replacing(`\u0022`)(s)) },
		"single quotes":       replacing("'"),
		"HTML":                html.EscapeString,
	} {
		for _, request := range []string{"list nodes", "get secrets b db", "update deployments.apps/scale b web", "get /metrics"} {
			got, ok := readLine(wrap(message(account, request)), account)
			if !ok || got.access != forbidden(account, request).Access {
				t.Errorf("%s, %s: got %+v, %t", name, request, got, ok)
			}
		}
	}
}

func TestLinesThatLeadToNoGrant(t *testing.T) {
	inNamespace := message(account, "list pods b")
	for name, line := range map[string]string{
		"another account":         message("system:serviceaccount:a:ctl", "list pods"),
		"a kubelet's, of another": refusesProxy,
		"any resource":            message(account, "list *"),
		"any verb":                message(account, "* pods"),
		"any group":               message(account, "list pods.*"),
		"any path":                message(account, "get /*"),
		"escalation":              message(account, "escalate clusterroles.rbac.authorization.k8s.io"),
		"a line cut short":        inNamespace[:strings.Index(inNamespace, "in the namespace")+5],
	} {
		if got, ok := readLine(line, account); ok {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRequestsAreReadFromURLs(t *testing.T) {
	for line, want := range map[string]string{
		"ClientResponseError: 403, message='Forbidden', url=URL('https://10.96.0.1:443/api/v1/namespaces')":  "list namespaces",
		"403 Client Error: Forbidden for url: https://kubernetes.default.svc/api/v1/namespaces/b/secrets/db": "get secrets b db",
		"PATCH https://10.96.0.1/apis/apps/v1/namespaces/b/deployments/web/scale: 403 Forbidden":             "patch deployments.apps/scale b web",
		"GET https://10.96.0.1/api/v1/pods?watch=true: 403 Forbidden":                                        "watch pods",
		"GET https://10.96.0.1/api/v1/pods: 200 OK":                                                          "",
		"GET https://10.96.0.9/api/v1/query: 403 Forbidden":                                                  "",
		"GET https://git.example.com/api/v1/nodes: 403 Forbidden":                                            "",
		"GET https://10.96.0.1/api/v1/pods: " + message("system:serviceaccount:a:another", "list pods"):      "",
	} {
		if got, ok := readLine(line, account); ok != (want != "") || ok && got.access != forbidden(account, want).Access {
			t.Errorf("%s: got %+v, %t", line, got, ok)
		}
	}
}

func FuzzLogs(f *testing.F) {
	f.Add("2000-01-01T00:00:00Z " + strconv.Quote(message(account, "get pods/log b p")) + "\nFailed to watch *v1.Job: unknown (get jobs.batch)")
	f.Add("403 Forbidden: GET https://10.0.0.1/apis/batch/v1/namespaces/a/jobs?watch=1")
	f.Add("Forbidden (user=a, verb=get, resource=nodes, subresource(s)=[pods proxy])")
	f.Fuzz(func(t *testing.T, log string) {
		now := time.Unix(1e9, 0)
		for _, s := range readLog(log, account, now).own {
			if strings.ContainsAny(describe(s.access)+s.access.Name, "*\"'\\\n$") || s.times[len(s.times)-1].After(now) {
				t.Errorf("kept %+v", s)
			}
		}
		if r, ok := facts.ParseKubeletRefusal(log); ok && (r.User == "" || r.Resource != "nodes") {
			t.Errorf("got %+v", r)
		}
	})
}
