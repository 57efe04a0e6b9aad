package metadata

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// observation is what is known of the service after a round.
type observation struct {
	provider, endpoint string
	node, vantage      string
	expectBlocked      bool
	attempt            attempt
	// recent says of the latest attempts whether they succeeded, oldest first.
	recent []bool
	// cloud is what DMI or the Node says, if anything.
	cloud string
	// proxy is the host that the environment would send an SDK's calls to, if any.
	proxy string
}

const (
	recentAttempts = 10
	// steadyAttempts in a row end a spell of flapping.
	steadyAttempts = 5
)

// check compares what was seen with what the user expects.
func check(o observation) []finding.Finding {
	for _, judge := range []func(observation) verdict{checkExposed, checkFlapping, checkHopLimit, checkConnection, checkAnswer, checkProxy} {
		v := judge(o)
		if v.reason != "" {
			return []finding.Finding{{
				Reason: v.reason, Cause: v.cause, Severity: v.severity, Object: finding.Object{Kind: "Node", Name: o.node, Item: o.vantage}, Fix: v.fix,
				Evidence: fmt.Sprintf("From the %s network, the %s metadata service at %s %s", o.vantage, o.provider, o.endpoint, v.evidence),
			}}
		}
		if o.expectBlocked { // then only an answer is a fault
			break
		}
	}
	return nil
}

type verdict struct {
	reason        finding.Reason
	cause         string
	severity      finding.Severity
	evidence, fix string
}

const onPurpose = " If it is closed on purpose, set --metadata.expect=blocked."

func checkExposed(o observation) verdict {
	if !o.expectBlocked || !o.attempt.open() {
		return verdict{}
	}
	return verdict{finding.MetadataExposed, "answers", finding.Warning, "answers, though it is meant to be blocked. A pod here may be able to take the node's credentials.",
		"Restore what blocked it on this node: the NetworkPolicy or firewall rule, or on AWS a hop limit of 1 together with required tokens."}
}

func checkFlapping(o observation) verdict {
	const leastChanges = 3
	changes, failures := 0, 0
	for i, ok := range o.recent {
		if i > 0 && ok != o.recent[i-1] {
			changes++
		}
		if !ok {
			failures++
		}
	}
	tail := o.recent[max(0, len(o.recent)-steadyAttempts):]
	if changes < leastChanges || !slices.Contains(tail, true) || !slices.Contains(tail, false) {
		return verdict{}
	}
	return verdict{finding.MetadataUnreachable, "metadata_server_unhealthy", finding.Warning,
		fmt.Sprintf("comes and goes: %d of the last %d attempts failed.", failures, len(o.recent)), lookAtTheServer}
}

const lookAtTheServer = "Look at what serves it on this node, such as gke-metadata-server or an identity proxy, and at its restarts."

// checkHopLimit sees the one answer that is sent with a short TTL go missing, while others arrive.
func checkHopLimit(o observation) verdict {
	last, i := o.attempt.last(), slices.IndexFunc(o.attempt, func(s step) bool { return s.stage == stageToken })
	if i < 0 || o.attempt[i].err == nil || facts.ConnectionCause(o.attempt[i].err.Error()) != finding.CauseTimeout || last.err != nil {
		return verdict{}
	}
	v := verdict{finding.MetadataHopLimit, "hop_limit", finding.Critical, "never delivers its answer to the token request, and refuses a request without a token at once.",
		"Raise the hop limit, here and in the launch template, or give the workloads their own role and region." + onPurpose}
	if last.ok() {
		v.severity, v.evidence = finding.Warning, "never delivers its answer to the token request. SDKs wait, then fall back to IMDSv1, until that is switched off."
	}
	if strings.HasPrefix(o.provider, "aws") {
		v.fix += "\n  aws ec2 modify-instance-metadata-options --instance-id INSTANCE_ID --http-put-response-hop-limit 2"
	}
	return v
}

func checkConnection(o observation) verdict {
	last := o.attempt.last()
	if last.err == nil {
		return verdict{}
	}
	v := verdict{finding.MetadataUnreachable, finding.CauseNoRoute, finding.Critical,
		fmt.Sprintf("fails at the %s stage: %v. Workloads that ask it for their identity, region or credentials hang or crash at start.", last.stage, last.err),
		"If the node itself gets an answer, the pod network blocks it: allow the address in the CNI or NetworkPolicy, or give the workloads that need it hostNetwork: true." + onPurpose}
	if o.vantage == hostVantage {
		v.fix = "Check the node's routes and firewall, and that the metadata service is enabled for the instance."
	}
	switch cause := facts.ConnectionCause(last.err.Error()); {
	case last.stage == stageName:
		v.cause, v.fix = finding.CauseDNS, "Make the name resolve: check that the cluster's DNS forwards to the cloud's resolver."
	case last.stage != stageConnect:
		v.cause, v.fix = "no_answer", lookAtTheServer
	case cause == finding.CauseTimeout:
		v.cause = "dropped"
	case cause == finding.CauseRefused, cause == finding.CauseReset:
		v.cause = finding.CauseRefused
	}
	return v
}

func checkAnswer(o observation) verdict {
	last := o.attempt.last()
	evidence := fmt.Sprintf("answers status %d.", last.status)
	switch status := last.status; {
	case last.ok():
		return verdict{}
	case status == http.StatusTooManyRequests:
		return verdict{finding.MetadataBadResponse, "throttled", finding.Warning, evidence + " The node is over its rate limit.", "Find the workload on this node that asks too often, and make it cache."}
	case status == http.StatusOK, status == http.StatusNotFound:
		evidence = fmt.Sprintf("answers status %d, and not as %s does. Software that goes by this address picks the wrong cloud.", status, o.provider)
		if o.cloud != "" && !strings.HasPrefix(o.provider, o.cloud) {
			evidence += " The node says that it is on " + o.cloud + "."
		}
		return verdict{finding.MetadataWrongProvider, "wrong_provider", finding.Warning, evidence, "Set --metadata.provider to the cloud that this is, and tell the workloads that guess theirs."}
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return verdict{finding.MetadataBadResponse, "forbidden", finding.Critical, evidence, "Enable the metadata service for the instance, or let pods through the proxy that intercepts it." + onPurpose}
	}
	return verdict{finding.MetadataBadResponse, "bad_status", finding.Critical, evidence, "Check what answers at this address, and the provider's status page."}
}

func checkProxy(o observation) verdict {
	if o.proxy == "" {
		return verdict{}
	}
	return verdict{finding.MetadataUnreachable, "proxied", finding.Warning,
		fmt.Sprintf("answers directly, but the proxy variables of this environment send an SDK's calls to %s, which refuses them or answers for its own machine.", o.proxy),
		fmt.Sprintf("Add %s to NO_PROXY, wherever those variables are injected.", (&url.URL{Host: o.endpoint}).Hostname())}
}

// blindSpot says when a failure proves nothing about a block.
func blindSpot(o observation) error {
	last := o.attempt.last()
	if !o.expectBlocked || o.attempt.open() || last.stage != stageName && last.status != http.StatusTooManyRequests && last.status < http.StatusInternalServerError {
		return nil
	}
	return &finding.Gap{Source: "metadata", Cause: finding.Failed, Fix: "The name did not resolve, or the service is busy, so it is not known whether it is blocked. Give its address with --metadata.endpoint."}
}
