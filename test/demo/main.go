// Demo starts the lab, stages five incidents, and prints what the exporter says of each.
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
	"syscall"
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
	lab.Isolate(doors...)

	fmt.Println("Starting etcd, kube-apiserver, kube-controller-manager, Prometheus and Alertmanager in private network namespaces.")
	l := lab.New(&lab.Standalone{}, lab.Options{})
	exporter := stage(l)
	if *keep {
		forward(3, l.Pods, exporter.Address)
		forward(4, l.Node, lab.PrometheusAddress)
		fmt.Printf("\nExporter:   http://%s\nPrometheus: http://%s/alerts\nCtrl-C ends the lab.\n", *exporterAddress, *prometheusAddress)
		select {}
	}
}

func stage(l *lab.Lab) *lab.Exporter {
	firewall, signer, denial := incident.NewFirewall(l), incident.NewSignerIncident(l), incident.NewDenial(l)
	metadata, confined := incident.NewMetadata(l), incident.NewConfined(l)
	exporter := l.Serve(l.Pods, append(incident.Flags(l), metadata.Flags("pod")...)...)
	onNode := l.Serve(l.Node, append(metadata.Flags("host"), "--collector.disable-defaults", "--no-cluster", "--collector.certificate", "--certificate.path="+signer.Kubeconfig)...)
	monitoring := l.Monitor(exporter, onNode)
	exporter.StaysQuiet()
	fmt.Println("The cluster is healthy, and the exporter is quiet.")

	title("1. A firewall drops the control plane's packets to a webhook's pod port")
	firewall.Break()
	exporter.Await("WebhookBlockedFromAPIServer")
	firewall.StickNamespace()
	show(exporter.Await("WebhookBlockedFromAPIServer", "Namespace shop"))

	title("2. An upgrade recreates a ten-year signer while the exporter restarts")
	exporter.Stop(syscall.SIGTERM)
	signer.Break()
	exporter.Restart()
	show(exporter.Await("CertificateIssuerChanged"), onNode.Await("CertificateUntrusted"))

	title("3. A service account loops on 403")
	denial.Break()
	show(exporter.Await("RBACDenialLoop"))

	title("4. The metadata service refuses the pod network, and answers the node")
	metadata.Break()
	show(exporter.Await("MetadataUnreachable"))

	title("5. A StatefulSet that needs root runs in a restricted namespace")
	confined.Break(false)
	show(exporter.Await("PodSecurityCrashLoop"))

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
