package main

import (
	"fmt"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

const podsPerWorkload = 5

func team(i int) string { return fmt.Sprintf("team-%05d", i) }

func app(i int) string { return fmt.Sprintf("app-%05d", i) }

// createWorkloads makes Deployments with their ReplicaSets and pods, as the controllers would.
// One in every violateEvery violates its namespace's level.
func createWorkloads(l *lab.Lab, workloads, namespaces, violateEvery int) {
	for i := range namespaces {
		l.Namespace(team(i))
	}
	parallel.Map(8, upTo(workloads), func(i int) bool {
		securityContext := lab.Restricted
		if i%violateEvery == 0 {
			securityContext = ""
		}
		name := app(i)
		meta := func(name, ownerKind, owner string) string {
			owners := ""
			if owner != "" {
				owners = fmt.Sprintf("{apiVersion: apps/v1, kind: %s, name: %s, uid: u, controller: true}", ownerKind, owner)
			}
			return fmt.Sprintf("metadata: {namespace: %s, name: %s, labels: {app: %s, tier: web}, ownerReferences: [%s]}", team(i%namespaces), name, app(i), owners)
		}
		spec := fmt.Sprintf(`spec: {nodeName: %s, volumes: [{name: config, configMap: {name: %s}}], containers: [{name: main, image: "registry.example.com/%[2]s:1.2.3",
			args: [--config=/etc/app/config.yaml], env: [{name: MODE, value: production}, {name: NAME, value: %[2]s}], ports: [{containerPort: 8080}],
			resources: {requests: {cpu: 100m, memory: 128Mi}}, readinessProbe: {httpGet: {path: /ready, port: 8080}},
			volumeMounts: [{name: config, mountPath: /etc/app}], securityContext: {%s}}]}`, lab.NodeName, name, securityContext)
		template := fmt.Sprintf("spec: {replicas: %d, selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[2]s}}, %s}}", podsPerWorkload, name, spec)
		l.Apply(fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, %s, %s}", meta(name, "", ""), template))
		l.Apply(fmt.Sprintf("{apiVersion: apps/v1, kind: ReplicaSet, %s, %s}", meta(name+"-rs", "Deployment", name), template))
		for pod := range podsPerWorkload {
			l.Apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, %s, %s}", meta(fmt.Sprint(name, "-rs-", pod), "ReplicaSet", name+"-rs"), spec))
		}
		return true
	})
	for i := range namespaces {
		l.Namespace(team(i), "pod-security.kubernetes.io/enforce: restricted")
	}
}

// scrapeFor scrapes once a second.
func scrapeFor(exporter *lab.Exporter, d time.Duration) {
	for range d / time.Second {
		exporter.Get("/metrics")
		time.Sleep(time.Second)
	}
}

func benchMemory(t lab.T) {
	l := lab.New(t, lab.Options{NoControllers: true})
	header("instance", "measured after 20 s of rounds and scrapes, one a second")
	l.ServeMetadata()
	metadata := l.Serve(l.Pods, append(lab.MetadataFlags(), "--collector.disable-defaults", "--no-cluster", "--interval=1s")...)
	scrapeFor(metadata, 20*time.Second)
	row("metadata alone", "anonymous memory "+mebibytes(metadata.Memory("RssAnon")))

	createWorkloads(l, 3000, 1000, 100)
	pods := l.Serve(l.Pods, "--collector.disable-defaults", "--collector.podsecurity", "--interval=1s")
	scrapeFor(pods, 20*time.Second)
	found, _ := pods.Metric("blindspot_findings")
	round, _ := pods.Metric("blindspot_collector_duration_seconds")
	row("podsecurity alone: 15,000 pods, 3,000 Deployments, 1,000 namespaces", fmt.Sprintf("peak RSS %s, a round %.0f ms, %.0f findings", mebibytes(pods.Memory("VmHWM")), round*1000, found))
}
