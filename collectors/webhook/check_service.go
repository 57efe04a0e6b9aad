package webhook

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkService reads the hook's Service. A missing Service or port is bad.
func checkService(h *hookState) finding.Verdict {
	b := h.backend
	v := finding.Verdict{Reason: finding.WebhookServiceMissing, Cause: finding.CauseServiceMissing}
	switch {
	case !b.ServiceFound && len(b.Elsewhere) > 0:
		v.Evidence = fmt.Sprintf("%s does not exist, but there is one of that name in namespace %s.", b, text.List(b.Elsewhere))
		v.Fix = finding.Say("Point the hook at the namespace where its Service is:")
	case !b.ServiceFound:
		v.Evidence = fmt.Sprintf("%s does not exist.", b)
		v.Fix = finding.Say("Reinstall what served it.").
			Otherwise("If that was uninstalled on purpose, remove the hook that it left behind:")
	case !b.PortFound:
		v.Cause = finding.CausePortMissing
		v.Evidence = fmt.Sprintf("%s has no port %d; its ports are: %s.", b, b.Port, cmp.Or(text.List(b.Ports), "none"))
		v.Fix = finding.Say("Name one of the Service's own ports in the hook, not the pod's:")
	default:
		return finding.Verdict{}
	}
	v.Fix = v.Fix.Run(h.editCommand())
	return v
}

// checkEndpoints reads the EndpointSlices. Having no ready endpoint is bad.
func checkEndpoints(h *hookState) finding.Verdict {
	b := h.backend
	if len(b.Endpoints) > 0 {
		return finding.Verdict{}
	}
	v := finding.Verdict{
		Reason: finding.WebhookNoEndpoints, Cause: finding.CauseNoEndpoints,
		Evidence: fmt.Sprintf("%s has no ready endpoint for port %d (%d not ready).", b, b.Port, b.Unready),
		Fix: finding.Say("Find out why its pods are missing or not ready:").
			Run(finding.Kubectl("describe", "pods").In(b.Namespace).Flag("-l", labels.Set(b.Selector).String())),
	}
	if len(b.Selector) == 0 {
		v.Fix = finding.Say("The Service has no selector, so give it one or restore its EndpointSlice.")
	}
	return withDeadlock(h, v)
}

func (h *hookState) editCommand() finding.Command {
	return finding.Kubectl("edit").Arg(strings.ToLower(h.hook.Kind), h.hook.Name)
}
