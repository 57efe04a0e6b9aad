// Demo starts a cluster, stages five incidents, and prints what the exporter says of each.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/report"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/incident"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func main() {
	keep := flag.Bool("keep", false, "stay up until Ctrl-C, for a browser")
	exporterAddress := flag.String("exporter", "127.0.0.1:10073", "where -keep serves the exporter")
	prometheusAddress := flag.String("prometheus", "127.0.0.1:9090", "where -keep serves Prometheus")
	flag.Parse()
	var doors []*os.File
	if *keep && !lab.Inside() {
		doors = []*os.File{listen(*exporterAddress), listen(*prometheusAddress)}
	}
	lab.Isolate(lab.Isolation{Nodes: true, Files: doors})

	fmt.Println("Starting a cluster of two nodes, Prometheus and Alertmanager in private namespaces, and installing the chart.")
	c := lab.NewCluster(&lab.Standalone{}, incident.Images()...)
	exporter := stage(c)
	if *keep {
		forward(3, c.Laptop, exporter.Address)
		forward(4, c.Laptop, lab.PrometheusAddress)
		fmt.Printf("\nExporter:   http://%s\nPrometheus: http://%s/alerts\nCtrl-C ends the lab.\n", *exporterAddress, *prometheusAddress)
		select {}
	}
}

func stage(c *lab.Cluster) *lab.Exporter {
	firewall, signer, denial := incident.NewFirewall(c), incident.NewSignerIncident(c), incident.NewDenial(c)
	metadata, confined := incident.NewMetadata(c), incident.NewConfined(c)
	incident.Install(c)
	exporter, auditor := c.Exporters("cluster", 1)[0], c.Exporters("audit-files", 1)[0]
	onNodes, inPods := c.Exporters("node-files", 2), c.Exporters("metadata-pod", 2)
	monitoring := c.Monitor(slices.Concat([]*lab.Exporter{exporter, auditor}, onNodes, inPods, c.Exporters("metadata-host", 2))...)
	exporter.StaysQuiet()
	fmt.Println("The cluster is healthy, and the exporter is quiet.")

	title("1. A firewall drops the control plane's packets to a webhook's pod port")
	firewall.Break()
	exporter.Await("WebhookBlockedFromAPIServer")
	firewall.StickNamespace()
	show(exporter.Await("WebhookBlockedFromAPIServer", "Namespace shop"))

	title("2. An upgrade recreates a ten-year signer")
	signer.Break()
	show(exporter.Await("CertificateIssuerChanged"), onNodes[0].Await("CertificateUntrusted"))

	title("3. A service account loops on 403")
	denial.Break()
	show(auditor.Await("RBACDenialLoop"))

	title("4. The metadata service refuses the pod network, and answers the node")
	metadata.Break()
	show(inPods[1].Await("MetadataUnreachable"))

	title("5. A StatefulSet that needs root runs in a restricted namespace")
	confined.Break()
	show(exporter.Await("critical PodSecurityCrashLoop"))

	title("Alertmanager delivered")
	for _, name := range []string{"WebhookBlockedFromAPIServer", "CertificateIssuerChanged", "CertificateUntrusted", "RBACDenialLoop", "MetadataBlockedFromPods", "PodSecurityCrashLoop"} {
		fmt.Println(monitoring.Await("firing Blindspot" + name))
	}
	return exporter
}

func title(s string) { fmt.Printf("\n== %s\n\n", s) }

func show(findings ...finding.Finding) {
	style := report.Style{Width: 110, Colour: term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == ""}
	for _, f := range findings {
		fmt.Print(report.Finding(f, style))
	}
}

// listen opens a socket on the real loopback, for the isolated copy to inherit.
func listen(address string) *os.File {
	listener, err := net.ListenTCP("tcp", lab.Must(net.ResolveTCPAddr("tcp", address)))
	if err != nil {
		log.Fatalf("%v; choose other ports with: go run ./test/demo -keep -exporter ADDRESS -prometheus ADDRESS", err)
	}
	return lab.Must(listener.File())
}

func forward(descriptor uintptr, host *lab.Host, address string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.Transport = host.Client().Transport
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: time.Minute}
	go func() { log.Print(server.Serve(lab.Must(net.FileListener(os.NewFile(descriptor, "listener"))))) }()
}
