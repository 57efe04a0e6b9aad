package finding

import (
	"fmt"
	"slices"
	"time"
)

// Reason is the kind of a finding. Its alert is AlertPrefix + Reason.
type Reason string

// AlertPrefix starts the name of every alert.
const AlertPrefix = "Blindspot"

// Reasons. Each has an entry in Catalogue.
const (
	WebhookServiceMissing       Reason = "WebhookServiceMissing"
	WebhookNoEndpoints          Reason = "WebhookNoEndpoints"
	WebhookUnreachable          Reason = "WebhookUnreachable"
	WebhookBlockedFromAPIServer Reason = "WebhookBlockedFromAPIServer"
	WebhookUntrusted            Reason = "WebhookUntrusted"
	WebhookNameMismatch         Reason = "WebhookNameMismatch"
	WebhookBadResponse          Reason = "WebhookBadResponse"
	WebhookSlow                 Reason = "WebhookSlow"
	WebhookCallsFailing         Reason = "WebhookCallsFailing"
	WebhookDeadlockRisk         Reason = "WebhookDeadlockRisk"
	APIServiceUnavailable       Reason = "APIServiceUnavailable"
	NamespaceStuckTerminating   Reason = "NamespaceStuckTerminating"

	CertificateExpired        Reason = "CertificateExpired"
	CertificateExpiring       Reason = "CertificateExpiring"
	CertificateNotYetValid    Reason = "CertificateNotYetValid"
	CertificateRenewalOverdue Reason = "CertificateRenewalOverdue"
	CertificateExpiryDrift    Reason = "CertificateExpiryDrift"
	CertificateNameMismatch   Reason = "CertificateNameMismatch"
	CertificateStale          Reason = "CertificateStale"
	CertificateChainBroken    Reason = "CertificateChainBroken"
	CertificateKeyMismatch    Reason = "CertificateKeyMismatch"
	CertificateIssuerChanged  Reason = "CertificateIssuerChanged"
	CertificateUntrusted      Reason = "CertificateUntrusted"
	CertificateUnreadable     Reason = "CertificateUnreadable"

	RBACDenied                Reason = "RBACDenied"
	RBACDenialLoop            Reason = "RBACDenialLoop"
	RBACAccessMissing         Reason = "RBACAccessMissing"
	RBACAuthenticationFailing Reason = "RBACAuthenticationFailing"
	RBACBindingBroken         Reason = "RBACBindingBroken"

	MetadataUnreachable   Reason = "MetadataUnreachable"
	MetadataHopLimit      Reason = "MetadataHopLimit"
	MetadataWrongProvider Reason = "MetadataWrongProvider"
	MetadataExposed       Reason = "MetadataExposed"
	MetadataBadResponse   Reason = "MetadataBadResponse"

	PodSecurityRejected   Reason = "PodSecurityRejected"
	PodSecurityWillReject Reason = "PodSecurityWillReject"
	PodSecurityRootImage  Reason = "PodSecurityRootImage"
	PodSecurityCrashLoop  Reason = "PodSecurityCrashLoop"
)

// Entry describes a reason. Alert rules and the reference are generated from it.
type Entry struct {
	Reason    Reason
	Collector string
	Summary   string
	Causes    []string
	// For is how long a finding lasts before its alert fires.
	For time.Duration
	// InfoOnly reasons have no alert.
	InfoOnly bool
}

// Catalogue lists every reason.
func Catalogue() []Entry {
	const soon, later = 5 * time.Minute, 15 * time.Minute
	return slices.Concat(
		of("webhook", []Entry{
			{Reason: WebhookServiceMissing, For: soon, Summary: "A webhook points to a Service or port that does not exist.",
				Causes: []string{"service_missing", "port_missing"}},
			{Reason: WebhookNoEndpoints, For: soon, Summary: "A webhook's Service has no ready endpoint.",
				Causes: []string{"no_endpoints", "self_deadlock", "mutual_deadlock"}},
			{Reason: WebhookUnreachable, For: soon, Summary: "Some or all endpoints of a webhook answer nobody.",
				Causes: []string{"timeout", "refused", "no_route", "reset", "not_tls", "dns", "some_endpoints_failing", "timeout_blocks_leases"}},
			{Reason: WebhookBlockedFromAPIServer, For: soon, Summary: "The API server cannot reach a webhook that pods can reach.",
				Causes: []string{"timeout", "refused", "no_route", "reset", "not_tls", "dns", "timeout_blocks_leases", "pod_network_not_routable", "control_plane_tunnel_down", "apiserver_proxy", "service_routing"}},
			{Reason: WebhookUntrusted, For: soon, Summary: "The API server cannot verify a webhook's certificate.",
				Causes: []string{"ca_bundle_invalid", "ca_bundle_empty", "ca_bundle_mismatch", "expired", "not_yet_valid", "weak_signature", "wrong_usage"}},
			{Reason: WebhookNameMismatch, For: soon, Summary: "A webhook's certificate does not cover the name that the API server dials.",
				Causes: []string{"san_mismatch", "no_san"}},
			{Reason: WebhookBadResponse, For: soon, Summary: "A webhook's answer is not a valid AdmissionReview.",
				Causes: []string{"path_not_found", "bad_response", "redirect", "too_large"}},
			{Reason: WebhookSlow, For: 2 * soon, Summary: "A webhook uses up most or all of its timeout.",
				Causes: []string{"near_timeout", "timeout", "timeout_blocks_leases", "timeout_budget_exceeded"}},
			// It waits longer than the traffic window, so that one burst of failures does not alert.
			{Reason: WebhookCallsFailing, For: 2 * soon, Summary: "Real calls to a webhook fail, though the probes find nothing.",
				Causes: []string{"call_failed", "failing_open", "timeout", "timeout_blocks_leases", "tls", "conversion_rejects_object", "service_routing"}},
			{Reason: WebhookDeadlockRisk, For: later, Summary: "A webhook would block the pods that it needs to come back.",
				Causes: []string{"blocks_own_pods", "mutual", "blocks_kube_system"}},
			{Reason: APIServiceUnavailable, For: soon, Summary: "An aggregated API is not available.",
				Causes: []string{"service_missing", "port_missing", "no_endpoints", "unreachable", "blocked_from_apiserver", "discovery_failed", "pod_network_not_routable", "control_plane_tunnel_down", "apiserver_proxy", "service_routing"}},
			{Reason: NamespaceStuckTerminating, For: later, Summary: "A namespace cannot finish deleting.",
				Causes: []string{"content_failure", "discovery_failure", "group_version_parsing_failure"}},
		}),
		of("certificate", []Entry{
			{Reason: CertificateExpired, For: soon, Summary: "A certificate, or a CA on its chain, has expired.",
				Causes: []string{"certificate", "issuer", "bundle", "served", "crl"}},
			{Reason: CertificateExpiring, For: later, Summary: "A certificate, or a CA on its chain, is near the end of its life.",
				Causes: []string{"certificate", "issuer", "bundle", "crl"}},
			{Reason: CertificateNotYetValid, For: soon, Summary: "A certificate's validity has not begun.",
				Causes: []string{"certificate", "served"}},
			{Reason: CertificateRenewalOverdue, For: later, Summary: "A certificate should have been renewed by now.",
				Causes: []string{"certificate", "issuer", "bundle"}},
			{Reason: CertificateExpiryDrift, For: time.Minute, Summary: "A certificate was replaced by one that ends earlier or lives shorter.",
				Causes: []string{"end_moved_earlier", "lifetime_shrank"}},
			{Reason: CertificateNameMismatch, For: later, Summary: "A certificate does not cover the name that it is used for.",
				Causes: []string{"san_mismatch", "no_san", "ingress_host"}},
			{Reason: CertificateStale, For: later, Summary: "A server still serves the certificate from before its renewal.",
				Causes: []string{"served_differs_from_stored"}},
			{Reason: CertificateChainBroken, For: later, Summary: "A chain lacks a link that clients need.",
				Causes: []string{"missing_intermediate", "anchor_not_root", "duplicate"}},
			{Reason: CertificateKeyMismatch, For: soon, Summary: "A private key does not belong to its certificate.",
				Causes: []string{"key_mismatch", "chain_order"}},
			{Reason: CertificateIssuerChanged, For: time.Minute, Summary: "A CA's key or a certificate's issuer was replaced.",
				Causes: []string{"ca_key_changed", "issuer_changed"}},
			{Reason: CertificateUntrusted, For: soon, Summary: "A certificate is not signed by the CA that its client trusts.",
				Causes: []string{"stale_ca", "unknown_issuer", "issuer_drift", "weak_signature", "wrong_usage", "seen_in_events"}},
			{Reason: CertificateUnreadable, For: later, Summary: "A certificate, bundle or key store cannot be parsed.",
				Causes: []string{"malformed", "bundle_partly_unreadable"}},
		}),
		of("rbac", []Entry{
			{Reason: RBACDenied, InfoOnly: true, Summary: "A subject was refused, and is not looping.",
				Causes: append(denialCauses(), "probing", "anonymous", "websocket_fallback", "now_allowed")},
			{Reason: RBACDenialLoop, For: soon, Summary: "A subject is refused the same request again and again.", Causes: denialCauses()},
			{Reason: RBACBindingBroken, For: later, Summary: "A binding refers to a role that does not exist.",
				Causes: []string{"role_missing"}},
			{Reason: RBACAccessMissing, For: soon, Summary: "A subject lacks a right that it was declared to need.", Causes: nearMisses()},
			{Reason: RBACAuthenticationFailing, For: later, Summary: "A client keeps presenting a credential that is not accepted.", Causes: []string{"unauthorized"}},
		}),
		of("metadata", []Entry{
			{Reason: MetadataUnreachable, For: 2 * soon, Summary: "The cloud's metadata service does not answer.",
				Causes: []string{"dns", "refused", "dropped", "no_route", "no_answer", "metadata_server_unhealthy", "proxied"}},
			{Reason: MetadataHopLimit, For: 2 * soon, Summary: "The metadata service's token expires on its way to pods.", Causes: []string{"hop_limit"}},
			{Reason: MetadataWrongProvider, For: later, Summary: "Something other than the expected cloud answers at the metadata address.", Causes: []string{"wrong_provider"}},
			{Reason: MetadataExposed, For: 2 * soon, Summary: "The metadata service answers where it is meant to be blocked.", Causes: []string{"answers"}},
			{Reason: MetadataBadResponse, For: 2 * soon, Summary: "The metadata service answers, but not usefully.",
				Causes: []string{"bad_status", "forbidden", "throttled"}},
		}),
		of("podsecurity", []Entry{
			{Reason: PodSecurityRejected, For: soon, Summary: "A workload's pods are refused by Pod Security.",
				Causes: []string{"psa_rejected", "psa_rejected_injected", "scc_rejected"}},
			{Reason: PodSecurityWillReject, For: later, Summary: "Pod Security will refuse a workload's next pod.",
				Causes: []string{"would_be_rejected", "would_be_rejected_injected"}},
			{Reason: PodSecurityRootImage, For: soon, Summary: "The kubelet will not start a container under runAsNonRoot.",
				Causes: []string{"image_runs_as_root", "non_numeric_user", "run_as_user_zero", "windows_administrator"}},
			{Reason: PodSecurityCrashLoop, For: soon, Summary: "A workload crash-loops because of its confinement.",
				Causes: []string{"needs_root", "readonly_rootfs", "readonly_volume", "volume_permissions", "capability_dropped", "privileged_port", "mount_conflict", "suspected"}},
		}),
	)
}

func denialCauses() []string {
	return append(nearMisses(), "impersonation_denied", "escalation_prevented", "finalizers_permission", "node_identity_mismatch", "node_refused")
}

func nearMisses() []string {
	return []string{"rule_missing", "role_missing", "binding_wrong_namespace", "scope_mismatch", "resource_name_mismatch", "api_group_mismatch", "verb_missing", "subresource_missing"}
}

func of(collector string, entries []Entry) []Entry {
	for i := range entries {
		entries[i].Collector = collector
	}
	return entries
}

// Validate reports how a finding departs from the catalogue.
func Validate(f Finding) error {
	catalogue := Catalogue()
	i := slices.IndexFunc(catalogue, func(e Entry) bool { return e.Reason == f.Reason })
	switch {
	case i < 0:
		return fmt.Errorf("reason %q is not in the catalogue", f.Reason)
	case !slices.Contains(catalogue[i].Causes, f.Cause):
		return fmt.Errorf("%s has no cause %q", f.Reason, f.Cause)
	case catalogue[i].InfoOnly && f.Severity != Info:
		return fmt.Errorf("%s is only ever info, not %s", f.Reason, f.Severity)
	case f.Severity == "" || f.Kind == "" || f.Name == "" || f.Evidence == "" || f.Fix == "":
		return fmt.Errorf("%s on %s lacks its severity, object, evidence or fix", f.Reason, f.Object)
	}
	return nil
}
