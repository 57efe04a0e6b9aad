package lab

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

// ListPods returns the pods that a label selector picks, less those that are being deleted.
func (c *Cluster) ListPods(namespace, selector string) []corev1.Pod {
	pods := Must(c.Admin.CoreV1().Pods(namespace).List(c.T.Context(), metav1.ListOptions{LabelSelector: selector})).Items
	return slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
}

// IsReady reports whether a pod's kubelet says that it is ready.
func IsReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// AwaitPods waits until the selector picks that many pods, all ready, and returns them.
func (c *Cluster) AwaitPods(namespace, selector string, count int) (pods []corev1.Pod) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%d ready pods with %s", count, selector), func() error {
		pods = c.ListPods(namespace, selector)
		if i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return !IsReady(p) }); i >= 0 {
			return fmt.Errorf("%s is not ready: %s", pods[i].Name, pods[i].Status.String())
		}
		return Expect(len(pods) == count, "there are %d", len(pods))
	})
	return pods
}

// Exporters waits for that many pods of one of the chart's components, and returns them by node.
// One on the host network is asked on its node's loopback, as `kubectl port-forward` does.
func (c *Cluster) Exporters(component string, count int) (exporters []*Exporter) {
	c.T.Helper()
	pods := c.AwaitPods(ChartNamespace, "app.kubernetes.io/component="+component, count)
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	for _, pod := range pods {
		port := strconv.Itoa(int(pod.Spec.Containers[0].Ports[0].ContainerPort))
		e := &Exporter{lab: c.Lab, host: c.Laptop, Address: net.JoinHostPort(pod.Status.PodIP, port)}
		if pod.Spec.HostNetwork {
			node := c.Nodes[slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == pod.Spec.NodeName })]
			e.host, e.local = node.Host, "127.0.0.1:"+port
		}
		exporters = append(exporters, e)
	}
	return exporters
}

// Deploy runs a webhook as a Deployment of the image workload, and registers it.
// Its pods allow everything, and serve what their Secret holds.
func (c *Cluster) Deploy(w *Webhook) *Webhook {
	c.T.Helper()
	w.lab, w.Port, w.Replicas, w.CA = c.Lab, cmp.Or(w.Port, 8443), cmp.Or(w.Replicas, 1), pkitest.NewCA(w.Name+"-ca")
	c.Namespace(w.Name)
	c.Stage(strings.Join([]string{
		Secret(w.Name, "tls", string(corev1.SecretTypeTLS), TLSData(w.CA.Issue(w.ServerName()), w.CA)),
		fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: hook}, spec: {selector: {app: hook}, ports: [{port: 443, targetPort: %d}]}}", w.Name, w.Port),
		Deployment(w.Name, "hook", w.Replicas, fmt.Sprintf(`volumes: [{name: tls, secret: {secretName: tls}}], containers: [{
			name: hook, image: lab.invalid/workload:1, args: [webhook, ":%d"], volumeMounts: [{name: tls, mountPath: /tls}],
			readinessProbe: {httpGet: {scheme: HTTPS, port: %[1]d, path: /ready}, periodSeconds: 1}, securityContext: {%s}}]`, w.Port, Restricted)),
	}, "\n---\n"))
	c.AwaitPods(w.Name, "app=hook", w.Replicas)
	w.Register()
	return w
}
