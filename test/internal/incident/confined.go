package incident

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

const (
	rootScript = "Installing the agent\n/bin/sh: 1: cannot create /root/mongo.sh: Permission denied\nmkdir: cannot create directory '/var/lib/juju/tools': Permission denied\n"
	// Restricted is a container's securityContext that passes the restricted level.
	Restricted = "runAsNonRoot: true, runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}"
)

// Confined is a controller that needs root, in a namespace that forbids it.
type Confined struct{ lab *lab.Lab }

// NewConfined sets up the StatefulSet with a running pod, and a mock kubelet.
func NewConfined(l *lab.Lab) *Confined {
	c := &Confined{lab: l}
	l.Namespace("juju", "pod-security.kubernetes.io/enforce: restricted")
	l.Kubelet(func(string) string { return rootScript })
	c.deploy(Restricted)
	return c
}

func (c *Confined) deploy(securityContext string) {
	c.lab.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: juju, name: controller}, spec: {selector: {matchLabels: {app: controller}},
		template: {metadata: {labels: {app: controller}}, spec: {nodeName: %s, containers: [{name: api-server, image: jujud, securityContext: {%s}}]}}}}`, lab.NodeName, securityContext))
	c.lab.Delete("{apiVersion: v1, kind: Pod, metadata: {namespace: juju, name: controller-0}}")
	c.lab.SetPodStatus("juju", "controller-0", "{phase: Running, containerStatuses: [{name: api-server, ready: true, state: {running: {}}}]}")
}

// Break shows that a root pod is refused here, and makes the container crash-loop.
// Its last words are in the termination message, or else only in its previous log.
func (c *Confined) Break(inTerminationMessage bool) {
	l := c.lab
	asRoot := l.TryApply("{apiVersion: v1, kind: Pod, metadata: {namespace: juju, name: root}, spec: {containers: [{name: main, image: jujud}]}}")
	lab.Check(l.T, lab.ErrorContains(asRoot, `violates PodSecurity "restricted:latest"`))
	message := ""
	if inTerminationMessage {
		message = rootScript
	}
	l.SetPodStatus("juju", "controller-0", CrashLoop("api-server", message))
}

// CrashLoop returns the status of a pod whose container keeps exiting.
func CrashLoop(container, message string) string {
	return fmt.Sprintf(`{phase: Running, containerStatuses: [{name: %s, ready: false, restartCount: 7,
		state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, reason: Error, message: %q}}}]}`, container, message)
}

// Fix moves restricted to warn and audit mode, and lets the container be root.
func (c *Confined) Fix() {
	c.lab.Namespace("juju", "pod-security.kubernetes.io/enforce: baseline", "pod-security.kubernetes.io/warn: restricted", "pod-security.kubernetes.io/audit: restricted")
	c.deploy("runAsUser: 0")
}
