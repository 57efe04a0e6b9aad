package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// TestNotificationsArriveInTime has the default interval, the chart's scrape interval, and every wait as it is shipped.
func TestNotificationsArriveInTime(t *testing.T) {
	l := newLab(t, lab.Options{NoControllers: true, RealTimings: true})
	hook := l.Deploy(&lab.Webhook{Name: "policy"})
	monitoring := l.Monitor(l.Serve(l.Pods, "--interval=30s", "--probe.timeout=4s", "--audit.file="+l.AuditLog))

	const promised = 4 * time.Minute
	broken := time.Now()
	dropFromAPIServer(l, hook, "")
	loopOn403(l)
	// This one enters its last five minutes now.
	l.Namespace("mesh")
	l.Apply(lab.Secret("mesh", "hourly", tlsType, lab.TLSData(l.CA.Issue("hourly", pkitest.Valid(-55*time.Minute, 5*time.Minute)))))
	l.Apply("{apiVersion: v1, kind: Pod, metadata: {namespace: mesh, name: a}, spec: {" + anyContainer + ", volumes: [{name: a, secret: {secretName: hourly}}]}}")
	for _, title := range []string{"[critical] BlindspotWebhookBlockedFromAPIServer", "[critical] BlindspotCertificateExpiring", "[warning] BlindspotRBACDenialLoop"} {
		limit := promised
		if strings.HasPrefix(title, "[warning]") { // a loop must first go on for a minute
			limit += time.Minute
		}
		for _, err := monitoring.Sent(lab.Slack, title); err != nil; _, err = monitoring.Sent(lab.Slack, title) {
			lab.Check(t, lab.Expect(time.Since(broken) < limit, "nothing after %s: %v", limit, err))
			time.Sleep(time.Second)
		}
		t.Logf("%s had arrived after %s", title, time.Since(broken).Round(time.Second))
	}
}

func TestNotificationsOnEveryChannel(t *testing.T) {
	const hostile = "<!channel> <@U1> @here <https://evil.example|click> ``` <img src=x>"
	l := newLab(t, lab.Options{NoControllers: true})
	l.Write("certificates/"+strings.ReplaceAll(hostile, "/", "")+".crt", pkitest.PEM(l.CA.Issue(hostile, pkitest.Names(), pkitest.Valid(-year, -day))))
	exporter := l.Serve(l.Pods, "--audit.file="+l.AuditLog, "--rbac.loop-duration=1s", "--certificate.path=certificates", "--web.external-url=https://eu.example.com/blindspot/")
	monitoring := l.Monitor(exporter)
	call := loopOn403(l)
	link := "https://eu.example.com/blindspot/findings/" + exporter.Await("RBACDenialLoop").ID

	for channel, escaped := range map[string]string{lab.Slack: "&lt;!channel&gt;", lab.PagerDuty: "<!channel>", lab.Email: "&lt;img src=x&gt;"} {
		monitoring.AwaitSent(channel, "[warning] BlindspotRBACDenialLoop in lab", "was refused: get nodes", "First seen at", "kubectl apply -f -", link)
		message := monitoring.AwaitSent(channel, "[critical] BlindspotCertificateExpired", escaped)
		if _, inHTML, isMail := strings.Cut(message, "text/html"); isMail {
			message = inHTML
		}
		forbidden := []string{"https://evil", "@here"}
		if channel != lab.PagerDuty { // which shows text as it is
			forbidden = append(forbidden, "<!channel", "<@U1", "<img")
		}
		for _, part := range forbidden {
			lab.Check(t, lab.Expect(!strings.Contains(message, part), "%s got %s in:\n%s", channel, part, message))
		}
		lab.Check(t, lab.Expect(channel != lab.Slack || strings.Count(message, "```") == 2, "the fix's block is broken:\n%s", message))
	}

	// The loop's count grows all the while.
	series, err := monitoring.Query(`last_over_time(blindspot_finding_info{reason="RBACDenialLoop"}[1h])`)
	lab.Check(t, cmp.Or(err, lab.Expect(len(series) == 1, "the text has changed: %v", series)))

	message := monitoring.AwaitSent(lab.Slack, "BlindspotRBACDenialLoop")
	t.Log(message)
	for _, command := range lab.CommandsInSlack(message) {
		result := l.Exec(l.Node, "KUBECONFIG="+l.Kubeconfig, "sh", "-c", command)
		lab.Check(t, lab.Expect(result.Code == 0, "%+v", result))
	}
	l.Eventually("the request to pass", call)
	monitoring.AwaitSent(lab.Slack, "[resolved] BlindspotRBACDenialLoop")
}

func TestAFindingsStoryOutlastsARestart(t *testing.T) {
	l := newLab(t, lab.Options{})
	hook := l.Deploy(&lab.Webhook{Name: "policy"})
	l.Namespace("batch", enforce+"restricted")
	exporter := l.Serve(l.Pods, "--state.configmap=state", "--state.write-interval=200ms")
	time.Sleep(2 * time.Second) // so that the edit is told from the creation
	setPort := func(port int) {
		l.Kubectl("patch", "service", "hook", "-n", "policy", "--field-manager=argocd", "--type=json", fmt.Sprintf(`--patch=[{"op": "replace", "path": "/spec/ports/0/port", "value": %d}]`, port))
	}
	setPort(444)
	l.Apply("{apiVersion: batch/v1, kind: Job, metadata: {namespace: batch, name: report}, spec: {template: {spec: {restartPolicy: Never, " + anyContainer + "}}}}")
	awaitFailure(l, hook.Call, "no service port")
	found, job := exporter.Await("WebhookServiceMissing"), exporter.Await("critical PodSecurityRejected", "Job batch/report")
	lab.Check(t, cmp.Or(
		lab.Expect(strings.HasPrefix(found.Changes[0].String(), "Service policy/hook was changed") && found.Changes[0].By == "argocd", "%v", found.Changes),
		lab.Expect(strings.HasPrefix(job.Changes[0].String(), "Namespace batch was"), "%v", job.Changes),
		lab.Expect(strings.Contains(exporter.Log(), `msg="Finding began" id=`+found.ID), "%s", exporter.Log())))

	// The Job's controller would write its Events again, so it is left without the right to.
	exporter.Stop(syscall.SIGTERM)
	l.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-events}, spec: {validations: [{expression: "false"}],
		matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [events], operations: [CREATE]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-events}, spec: {policyName: no-events, validationActions: [Deny]}}`)
	time.Sleep(2 * time.Second)
	l.Kubectl("delete", "events", "--all", "-n", "batch")
	exporter.Restart()
	for _, before := range []finding.Finding{found, job} {
		after := exporter.Await("critical " + string(before.Reason))
		lab.Check(t, lab.Expect(after.ID == before.ID && after.Since.Equal(before.Since) && len(after.Changes) == len(before.Changes), "%+v became %+v", before, after))
	}

	setPort(443)
	exporter.AwaitQuiet("WebhookServiceMissing")
	lab.Check(t, lab.Expect(strings.Contains(exporter.Log(), `msg="Finding ended" id=`+found.ID), "%s", exporter.Log()))
	exporter.Stop(syscall.SIGTERM)
	exporter.Restart()
	status, page := exporter.Get("/findings/" + found.ID)
	for _, part := range []string{">ended<", "has no port 443", "by argocd", "<h2>Mitigation</h2>"} {
		lab.Check(t, lab.Expect(status == http.StatusOK && strings.Contains(page, part), "status %d, and no %q in:\n%s", status, part, page))
	}
	_, page = exporter.Get("/")
	lab.Check(t, lab.Expect(strings.Contains(page, "Ended lately") && strings.Contains(page, "findings/"+found.ID), "%s", page))
}

func TestSilences(t *testing.T) {
	l := newLab(t, lab.Options{NoControllers: true})
	l.Namespace("pki")
	signer := func() { l.Apply(lab.Secret("pki", "ca", tlsType, lab.TLSData(pkitest.NewCA("signer")))) }
	silence := func(match string, until time.Time) string {
		return l.Write("silences.yaml", fmt.Appendf(nil, "- match: %q\n  reason: The planned rotation\n  until: %s\n", match, until.Format(time.RFC3339)))
	}
	const drift = "CertificateIssuerChanged:Secret/pki/*"
	flag := "--silences.file=" + silence(drift, time.Now().Add(time.Hour))
	signer()
	exporter := l.Serve(l.Pods, only("certificate", flag, "--state.file=state.json", "--ignore=CertificateExpird")...)
	signer()
	exporter.AwaitMetric(1, "blindspot_finding_silenced", "CertificateIssuerChanged")
	summary := exporter.Summary()
	_, page := exporter.Get("/")
	lab.Check(t, cmp.Or(summary.Quiet(), summary.Skipped("ignore/not_configured", "CertificateExpird"),
		lab.Expect(summary.Silenced[0].Silence.Reason == "The planned rotation" && strings.Contains(page, "The planned rotation"), "%s", page)))
	report := l.Report(l.Pods, only("certificate", flag, "--state.file=state.json")...)
	lab.Check(t, lab.Expect(report.Code == 0 && strings.Contains(report.Stdout, "1 silenced"), "%+v", report))

	l.Write("silences.yaml", []byte("- match: A\n  reason: b\n  until: soon\n"))
	l.Eventually("the bad line to be named", func() error { return exporter.Summary().Skipped("silences/unreadable", "line 3") })
	report = l.Report(l.Pods, flag)
	lab.Check(t, cmp.Or(exporter.Summary().Quiet(), lab.Expect(report.Code == 2 && strings.Contains(report.Stderr, "line 3"), "%+v", report)))

	silence(drift, time.Now().Add(2*time.Second))
	back := exporter.Await("CertificateIssuerChanged")
	lab.Check(t, lab.Expect(back.Since.Equal(summary.Silenced[0].Since), "it began anew: %+v", back))
}
