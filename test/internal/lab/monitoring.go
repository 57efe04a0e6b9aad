package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Addresses on the node.
const (
	PrometheusAddress   = "127.0.0.1:9090"
	alertmanagerAddress = "127.0.0.1:9093"
	receiverAddress     = "127.0.0.1:9099"
	mailAddress         = "127.0.0.1:9025"
)

// Monitoring is Prometheus and Alertmanager with the shipped rules and routing,
// their timings shortened, and receivers on loopback.
type Monitoring struct {
	lab *Lab

	mu            sync.Mutex
	notifications [][]Alert
	sent          map[string][]string
}

// Alert is one alert of a notification.
type Alert struct {
	Status              string
	Labels, Annotations map[string]string
}

func (a Alert) String() string {
	return fmt.Sprintf("%s %s %s: %s", a.Status, a.Labels["alertname"], a.Labels["severity"], a.Annotations["description"])
}

// Monitor scrapes the exporters, as a ServiceMonitor with honorLabels would.
func (l *Lab) Monitor(exporters ...*Exporter) *Monitoring {
	l.T.Helper()
	var targets []string
	for _, e := range exporters {
		targets = append(targets, strconv.Quote(e.Address))
	}
	return l.monitor("prometheus", len(exporters), fmt.Appendf(nil, `rule_files: [rules.yml]
scrape_configs: [{job_name: blindspot-exporter, honor_labels: true, static_configs: [{targets: [%s], labels: {cluster: lab, namespace: monitoring}}]}]
`, strings.Join(targets, ", ")))
}

// MonitorBySample finds the chart's pods by the sample configuration that is shipped. Only the
// credentials, which a Prometheus in a pod has anyway, and a cluster label are added.
func (c *Cluster) MonitorBySample(pods int) *Monitoring {
	c.T.Helper()
	return c.monitor("prometheus3", pods, c.shipped("deploy/prometheus.yml",
		`(?m)^( *)- role: pod$`, "$0\n$1  kubeconfig_file: "+c.Kubeconfig,
		`(?m)^( *)relabel_configs:$`, "$0\n$1  - {target_label: cluster, replacement: lab}"))
}

// monitor starts Alertmanager and a Prometheus, and waits until that many targets are up.
func (l *Lab) monitor(prometheus string, targets int, configuration []byte) *Monitoring {
	l.T.Helper()
	m := &Monitoring{lab: l, sent: map[string][]string{}}
	receiver := m.startReceivers()
	// The ratio of the waits is kept: a cause must fire before the symptoms that it inhibits.
	routeEdits := []string{`(group_wait|group_interval): \w+`, "$1: 1s"}
	ruleEdits := []string{`keep_firing_for: \w+`, "keep_firing_for: 4s", ` for: (\d+)m`, " for: ${1}s", `\[3m\]`, "[3s]"}
	interval := "1s"
	if l.options.RealTimings {
		routeEdits, ruleEdits, interval = nil, nil, "30s"
	}

	l.Write("blindspot.tmpl", l.shipped("alerts/blindspot.tmpl"))
	l.Write("alertmanager.yml", l.shipped("alerts/alertmanager.yml", append(routeEdits, `(?m)^  - name: blindspot$`, "$0\n"+receiver)...))
	l.Start(l.Node, "alertmanager", "--config.file=alertmanager.yml", "--storage.path=alertmanager", "--web.listen-address="+alertmanagerAddress, "--cluster.listen-address=")

	l.Write("rules.yml", l.shipped("alerts/rules.yml", ruleEdits...))
	l.Write("prometheus.yml", fmt.Appendf(configuration, `global: {scrape_interval: %s, evaluation_interval: %[1]s}
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
`, interval, alertmanagerAddress))
	l.Start(l.Node, prometheus, "--config.file=prometheus.yml", "--storage.tsdb.path=prometheus", "--web.listen-address="+PrometheusAddress, "--rules.alert.resend-delay=1s")
	l.Eventually("Prometheus to scrape every exporter", func() error {
		series, err := m.Query("up == 1")
		return cmp.Or(err, Expect(len(series) == targets, "up: %v", series))
	})
	l.Eventually("Prometheus to find Alertmanager", func() error {
		_, body := l.Node.Get("http://" + PrometheusAddress + "/api/v1/alertmanagers")
		status, _ := l.Node.Get("http://" + alertmanagerAddress + "/-/ready")
		return Expect(status == http.StatusOK && strings.Contains(body, alertmanagerAddress), "%d %s", status, body)
	})
	return m
}

// shipped returns a file of the repository, edited by pairs of pattern and replacement.
func (l *Lab) shipped(path string, edits ...string) []byte {
	content := Must(os.ReadFile(filepath.Join(Root(), path)))
	for edit := range slices.Chunk(edits, 2) {
		content = regexp.MustCompile(edit[0]).ReplaceAll(content, []byte(edit[1]))
	}
	return content
}

func (m *Monitoring) receive(w http.ResponseWriter, r *http.Request) {
	var notification struct{ Alerts []Alert }
	if err := json.NewDecoder(r.Body).Decode(&notification); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notifications = append(m.notifications, notification.Alerts)
}

// Notifications returns what the receiver has got, in order.
func (m *Monitoring) Notifications() [][]Alert {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.notifications)
}

// Await waits for an alert whose "status name severity: description" holds every one of the parts.
func (m *Monitoring) Await(parts ...string) (found Alert) {
	m.lab.T.Helper()
	m.lab.Eventually(fmt.Sprintf("a notification with %q", parts), func() error {
		alerts := slices.Concat(m.Notifications()...)
		for _, found = range alerts {
			if containsAll(found.String(), parts) {
				return nil
			}
		}
		return fmt.Errorf("got %v", alerts)
	})
	return found
}

// Only fails if an alert of another name has been notified or is firing.
func (m *Monitoring) Only(names ...string) {
	m.lab.T.Helper()
	firing, err := m.Query(`ALERTS{alertstate="firing"}`)
	Check(m.lab.T, err)
	alerts := slices.Concat(m.Notifications()...)
	for _, labels := range firing {
		alerts = append(alerts, Alert{Status: "firing", Labels: labels})
	}
	for _, alert := range alerts {
		if !slices.Contains(names, alert.Labels["alertname"]) {
			m.lab.T.Errorf("unrelated alert: %s %v", alert, alert.Labels)
		}
	}
}

// Query returns the labels of each series of an instant query.
func (m *Monitoring) Query(query string) (series []map[string]string, err error) {
	status, body := m.lab.Node.Get("http://" + PrometheusAddress + "/api/v1/query?query=" + url.QueryEscape(query))
	var response struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if status != http.StatusOK || json.Unmarshal([]byte(body), &response) != nil {
		return nil, fmt.Errorf("%s: %s", query, body)
	}
	for _, result := range response.Data.Result {
		series = append(series, result.Metric)
	}
	return series, nil
}
