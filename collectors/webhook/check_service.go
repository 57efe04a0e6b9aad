package webhook

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkService reads the configuration: the Service and its port must exist.
func checkService(o *observation) verdict {
	b := o.backend
	edit := editCommand(o)
	switch {
	case !b.ServiceFound && len(b.Elsewhere) > 0:
		return verdict{finding.WebhookServiceMissing, "service_missing",
			fmt.Sprintf("%s does not exist, but there is one of that name in namespace %s.", b, text.List(b.Elsewhere)),
			"Point the hook at the namespace where its Service is:" + edit}
	case !b.ServiceFound:
		return verdict{finding.WebhookServiceMissing, "service_missing", fmt.Sprintf("%s does not exist.", b),
			"Reinstall what served it. If that was uninstalled on purpose, remove the hook that it left behind:" + edit}
	case !b.PortFound:
		return verdict{finding.WebhookServiceMissing, "port_missing",
			fmt.Sprintf("%s has no port %d; its ports are: %s.", b, b.Port, cmp.Or(text.List(b.Ports), "none")),
			"Name one of the Service's own ports in the hook, not the pod's:" + edit}
	}
	return verdict{}
}

// checkEndpoints reads the EndpointSlices: one endpoint must be ready.
func checkEndpoints(o *observation) verdict {
	b := o.backend
	if len(b.Endpoints) > 0 {
		return verdict{}
	}
	v := verdict{
		reason: finding.WebhookNoEndpoints, cause: "no_endpoints",
		evidence: fmt.Sprintf("%s has no ready endpoint for port %d (%d not ready).", b, b.Port, b.Unready),
		fix:      "Find out why its pods are missing or not ready:" + text.Command("kubectl", "describe", "pods", "-n", b.Namespace, "-l", labels.Set(b.Selector).String()),
	}
	if len(b.Selector) == 0 {
		v.fix = "The Service has no selector, so give it one or restore its EndpointSlice."
	}
	return deadlocked(o, v)
}

func editCommand(o *observation) string {
	return text.Command("kubectl", "edit", strings.ToLower(o.hook.Kind), o.hook.Name)
}
