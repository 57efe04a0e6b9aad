package cluster

import (
	"fmt"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/incident"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// TestSoak churns a healthy cluster under the chart's own pods. `make soak` runs the long form.
func TestSoak(t *testing.T) {
	const tlsType = "kubernetes.io/tls"
	c := newCluster(t, incident.Images()...)
	hook, ca := c.Deploy(&lab.Webhook{Name: "rolling", Replicas: 2}), pkitest.NewCA("issuer")
	// The traffic window shrinks with the alerts' waits, which must outlast it for a burst to pass.
	incident.Install(c, "extraArgs[3]=--web.enable-pprof", "extraArgs[4]=--webhook.traffic-window=5s",
		"nodeFiles.extraArgs[1]=--web.enable-pprof", "auditFiles.extraArgs[2]=--web.enable-pprof")
	exporters := map[string]*lab.Exporter{
		"cluster": c.Exporters("cluster", 1)[0], "node-files": c.Exporters("node-files", 2)[0], "audit-files": c.Exporters("audit-files", 1)[0],
	}
	monitoring := c.MonitorBySample(1 + incident.ChartPods)

	c.Soak(exporters, func(cycle int) {
		c.Apply(lab.Secret(hook.Name, "tls", tlsType, lab.TLSData(hook.CA.Issue(hook.ServerName()), hook.CA)))
		c.Kubectl("rollout", "restart", "-n", hook.Name, "deployment/hook")
		c.Nodes[0].Write("/etc/kubernetes/pki/renewed.crt", pkitest.PEM(c.CA.Issue("renewed")))

		namespace := fmt.Sprint("tenant-", cycle)
		c.Namespace(namespace, "pod-security.kubernetes.io/enforce: restricted")
		c.Apply(lab.Secret(namespace, "tls", tlsType, lab.TLSData(ca.Issue("tenant"), ca)))
		c.Apply(lab.Deployment(namespace, "app", 1, `volumes: [{name: tls, secret: {secretName: tls}}], containers: [{
			name: main, image: lab.invalid/pause:1, volumeMounts: [{name: tls, mountPath: /tls}], securityContext: {`+lab.Restricted+`}}]`))
		c.AwaitPods(namespace, "app=app", 1)

		c.Kubectl("rollout", "status", "-n", hook.Name, "deployment/hook")
		c.Eventually("a real call", hook.Call)
		c.Kubectl("delete", "namespace", namespace, "--wait=false")
	})
	monitoring.Only()
}
