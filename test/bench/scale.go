package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func benchScale(lab.T) {
	header("size", "peak RSS", "CPU when steady", "audit records of its requests, a minute", "of which LIST", "series")
	for _, divisor := range []int{10, 1} {
		t := &lab.Standalone{}
		measureScale(lab.New(t, lab.Options{NoControllers: true}), divisor)
		t.Close()
	}
}

func measureScale(l *lab.Lab, divisor int) {
	const steady = 60 // seconds: two rounds
	lines, auditLog := recordAuditLines(l), filepath.Join(l.Dir, "load.log")
	createWorkloads(l, 3000/divisor, 1000/divisor, 100)
	ca := pkitest.NewCA("issuer")
	writeSecrets(l, 10_000/divisor, 1000/divisor, ca, ca)
	release := make([]byte, 500_000)
	_, _ = rand.Read(release)
	parallel.Map(4, upTo(500/divisor), func(i int) bool {
		l.Apply(lab.Secret(team(0), fmt.Sprint("release-", i), "helm.sh/release.v1", map[string][]byte{"release": release}))
		return true
	})
	deployWebhooks(l, 200/divisor, func(int) int { return 8443 })

	lines.appendTo(auditLog, 1)
	l.ServeMetadata()
	metadata := lab.MetadataFlags()
	exporter := l.Serve(l.Pods, defaults(append(metadata, "--audit.file="+auditLog, "--state.configmap=state", "--web.enable-pprof",
		"--ignore=service-routing/not_probeable")...)...)
	awaitAllChecked(l, exporter)
	cpuBefore, logBefore, started := exporter.CPU(), lab.Must(os.Stat(l.AuditLog)).Size(), time.Now()
	var profiling sync.WaitGroup
	defer profiling.Wait()
	profiling.Go(func() { saveProfile(l, exporter.Address, "scale", fmt.Sprint("profile?seconds=", steady-1)) })
	var text string
	for second := range steady {
		lines.appendTo(auditLog, 5000/divisor)
		if second%30 == 15 {
			_, text = scrape(l, exporter.Address)
		}
		time.Sleep(time.Until(started.Add(time.Duration(second+1) * time.Second)))
	}
	cores := (exporter.CPU() - cpuBefore).Seconds() / time.Since(started).Seconds()

	requests, lists := 0, 0
	for line := range bytes.Lines(lab.Must(os.ReadFile(l.AuditLog))[logBefore:]) {
		if bytes.Contains(line, []byte(`"userAgent":"blindspot-exporter`)) {
			requests, lists = requests+1, lists+bytes.Count(line, []byte(`"verb":"list"`))
		}
	}
	lab.Check(l.T, lab.Expect(len(exporter.Summary().Unchecked) == 0, "not everything was checked: %s", exporter.Summary()))
	row(map[int]string{1: "full", 10: "a tenth"}[divisor], mebibytes(exporter.Memory("VmHWM")), fmt.Sprintf("%.3f cores", cores),
		strconv.Itoa(requests), strconv.Itoa(lists), strconv.Itoa(strings.Count(text, "\nblindspot_")))
	saveProfile(l, exporter.Address, "scale", "heap")
}
