package metadata

import (
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

// observation is what one round saw of the service.
type observation struct {
	provider, endpoint string
	node, vantage      string
	expectBlocked      bool
	attempt            attempt
}

// check compares the last attempt with what the user expects.
func check(o observation) []finding.Finding {
	last := o.attempt.last()
	if last.ok() || o.expectBlocked {
		return nil
	}
	f := finding.Finding{Severity: finding.Critical, Object: finding.Object{Kind: "Node", Name: o.node, Item: o.vantage}}
	from := fmt.Sprintf("From the %s network, the %s metadata service at %s", o.vantage, o.provider, o.endpoint)
	if last.err == nil {
		f.Reason, f.Cause = finding.MetadataBadResponse, "bad_status"
		f.Evidence = fmt.Sprintf("%s answers status %d.", from, last.status)
		f.Fix = "Check what answers at this address, and the provider's status page."
		return []finding.Finding{f}
	}
	f.Reason, f.Cause = finding.MetadataUnreachable, connectionCause(last)
	f.Evidence = fmt.Sprintf("%s fails at the %s stage: %v. Workloads that ask it for their identity, region or credentials hang or crash at start.", from, last.stage, last.err)
	f.Fix = unreachableFix(f.Cause, o.vantage)
	return []finding.Finding{f}
}

func connectionCause(s step) string {
	if s.stage == stageName {
		return "dns"
	}
	if s.stage != stageConnect {
		return "no_answer"
	}
	switch cause := served.Cause(s.err.Error()); cause {
	case served.Timeout:
		return "dropped"
	case served.Refused, served.Reset:
		return served.Refused
	}
	return served.NoRoute
}

func unreachableFix(cause, vantage string) string {
	switch {
	case cause == "dns":
		return "Make the name resolve: check that the cluster's DNS forwards to the cloud's resolver."
	case cause == "no_answer":
		return "It accepts connections, so look at what serves it on this node, such as gke-metadata-server or an identity proxy, and at its restarts."
	case vantage == hostVantage:
		return "Check the node's routes and firewall, and that the metadata service is enabled for the instance."
	}
	return "If the node itself gets an answer, the pod network blocks it: allow the address in the CNI or NetworkPolicy, or give the workloads that need it hostNetwork: true. If it is closed on purpose, set --metadata.expect=blocked."
}
