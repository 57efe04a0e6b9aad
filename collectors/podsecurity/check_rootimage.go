package podsecurity

import (
	"fmt"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// checkRootImages reports containers that the kubelet refuses to create under runAsNonRoot.
func checkRootImages(o *observation) (findings []finding.Finding) {
	for _, c := range troubled(o, refusedAsRoot) {
		said, _, _ := strings.Cut(c.trouble.WaitingMessage, " (pod:")
		d := c.rootImage(said)
		findings = append(findings, finding.Finding{
			Reason: finding.PodSecurityRootImage, Cause: d.cause, Severity: finding.Critical, Object: c.unit.Object(c.trouble.Container), Fix: d.fix,
			Evidence: fmt.Sprintf("The kubelet will not create container %s in %s: %s.", c.trouble.Container, text.Count(c.pods, "pod"), text.Shorten(said, 300)),
		})
	}
	return findings
}

func refusedAsRoot(t facts.Trouble) bool {
	return strings.Contains(t.WaitingMessage, " non-root policy") || strings.Contains(t.WaitingMessage, "container has runAsNonRoot")
}

func (c *crash) rootImage(said string) diagnosis {
	asOtherUser := "Use a non-root build of the image. Or give it a user, though an image made for root may then fail on its own files." +
		c.secure("runAsUser: "+anyUser) + "\nIf it must run as root" + c.runAsRoot(nil)
	switch {
	case strings.Contains(said, "runAsUserName"), strings.Contains(said, "regarded as root identity"):
		return diagnosis{cause: "windows_administrator", fix: "Run it as the account that every Windows image has." + c.secure("windowsOptions: {runAsUserName: ContainerUser}")}
	case strings.Contains(said, "non-numeric user"), strings.Contains(said, "invalid user id"):
		return diagnosis{cause: "non_numeric_user", fix: "The kubelet cannot resolve a name. Put the number of the image's user in place of UID." + c.secure("runAsUser: UID")}
	case strings.Contains(said, "runAsUser breaks"):
		return diagnosis{cause: "run_as_user_zero", fix: "runAsUser: 0 contradicts runAsNonRoot: true. " + asOtherUser}
	}
	return diagnosis{cause: "image_runs_as_root", fix: asOtherUser}
}
