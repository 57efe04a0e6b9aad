package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// benchIncident measures what mass failure costs, when the exporter is needed most.
func benchIncident(t lab.T) {
	const secrets, workloads, namespaces = 10_000, 3000, 1000
	const rounds, interval = 6, 5 * time.Second
	l := lab.New(t, lab.Options{NoControllers: true})
	createWorkloads(l, workloads, namespaces, 1)
	old, replacement := pkitest.NewCA("issuer"), pkitest.NewCA("issuer")
	writeSecrets(l, secrets, namespaces, old, old)
	exporter := l.Serve(l.Pods, "--interval="+interval.String(), "--state.configmap=state", "--web.enable-pprof")
	header("every workload violates its level, and", "findings", "objects named", "peak RSS", "CPU a round")
	for i, stage := range []struct {
		name, awaited string
		issuer, ca    *pkitest.Pair
	}{
		{"the certificates are healthy", "PodSecurityWillReject", old, old},
		{"every ca.crt is replaced, and no leaf", "CertificateUntrusted", old, replacement},
		{"every leaf is issued by the new CA", "CertificateIssuerChanged", replacement, replacement},
	} {
		if i > 0 {
			writeSecrets(l, secrets, namespaces, stage.issuer, stage.ca)
		}
		time.Sleep(2 * interval)
		before, started := exporter.CPU(), time.Now()
		saveProfile(l, exporter.Address, fmt.Sprint("incident-", i), "profile?seconds=10")
		time.Sleep(time.Until(started.Add(rounds * interval)))
		cpu := (exporter.CPU() - before) / rounds
		summary := exporter.Summary()
		lab.Check(t, summary.Has(stage.awaited))
		named := len(summary.Findings)
		for _, f := range summary.Findings {
			named += len(f.Affects)
		}
		row(stage.name, strconv.Itoa(len(summary.Findings)), strconv.Itoa(named), mebibytes(exporter.Memory("VmHWM")), seconds(cpu))
		saveProfile(l, exporter.Address, fmt.Sprint("incident-", i), "heap")
	}
}
