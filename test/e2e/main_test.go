// Package e2e tests the real binary against a real control plane.
package e2e

import (
	"log"
	"os"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func TestMain(m *testing.M) {
	if orders := os.Getenv(ordersVariable); orders != "" {
		os.Exit(runSabotaged(orders))
	}
	lab.Isolate(lab.Isolation{})
	if err := lab.Require("openssl", "chromium", "kubeadm", "promtool", "promtool3", "moto_server", "kubectl", "helm"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// newLab starts a lab for a test that runs beside others.
func newLab(t *testing.T, options lab.Options) *lab.Lab {
	t.Helper()
	t.Parallel()
	return lab.New(t, options)
}

// only returns the flags that enable one collector, and more.
func only(collector string, more ...string) []string {
	return append([]string{"--collector.disable-defaults", "--collector." + collector}, more...)
}

// monitorHealthy starts Prometheus and Alertmanager, and shows that all is quiet.
func monitorHealthy(l *lab.Lab, exporters ...*lab.Exporter) *lab.Monitoring {
	l.T.Helper()
	monitoring := l.Monitor(exporters...)
	for _, exporter := range exporters {
		exporter.StaysQuiet()
	}
	monitoring.Only()
	return monitoring
}
