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
	Causes    []Cause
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
				Causes: []Cause{CauseServiceMissing, CausePortMissing}},
			{Reason: WebhookNoEndpoints, For: soon, Summary: "A webhook's Service has no ready endpoint.",
				Causes: []Cause{CauseNoEndpoints, CauseSelfDeadlock, CauseMutualDeadlock}},
			{Reason: WebhookUnreachable, For: soon, Summary: "Some or all endpoints of a webhook answer nobody.",
				Causes: []Cause{CauseTimeout, CauseRefused, CauseNoRoute, CauseReset, CauseNotTLS,
					CauseDNS, CauseSomeEndpointsFailing, CauseTimeoutBlocksLeases}},
			{Reason: WebhookBlockedFromAPIServer, For: soon, Summary: "The API server cannot reach a webhook that pods can reach.",
				Causes: []Cause{CauseTimeout, CauseRefused, CauseNoRoute, CauseReset, CauseNotTLS,
					CauseDNS, CauseTimeoutBlocksLeases, CausePodNetworkNotRoutable, CauseControlPlaneTunnelDown, CauseAPIServerProxy, CauseServiceRouting}},
			{Reason: WebhookUntrusted, For: soon, Summary: "The API server cannot verify a webhook's certificate.",
				Causes: []Cause{CauseCABundleInvalid, CauseCABundleEmpty, CauseCABundleMismatch, CauseExpired, CauseNotYetValid,
					CauseWeakSignature, CauseWrongUsage}},
			{Reason: WebhookNameMismatch, For: soon, Summary: "A webhook's certificate does not cover the name that the API server dials.",
				Causes: []Cause{CauseSANMismatch, CauseNoSAN}},
			{Reason: WebhookBadResponse, For: soon, Summary: "A webhook's answer is not a valid AdmissionReview.",
				Causes: []Cause{CausePathNotFound, CauseBadResponse, CauseRedirect, CauseTooLarge}},
			{Reason: WebhookSlow, For: 2 * soon, Summary: "A webhook uses up most or all of its timeout.",
				Causes: []Cause{CauseNearTimeout, CauseTimeout, CauseTimeoutBlocksLeases, CauseTimeoutBudgetExceeded}},
			// It waits longer than the traffic window, so that one burst of failures does not alert.
			{Reason: WebhookCallsFailing, For: 2 * soon, Summary: "Real calls to a webhook fail, though the probes find nothing.",
				Causes: []Cause{CauseCallFailed, CauseFailingOpen, CauseTimeout, CauseTimeoutBlocksLeases, CauseTLS,
					CauseConversionRejectsObject, CauseServiceRouting}},
			{Reason: WebhookDeadlockRisk, For: later, Summary: "A webhook would block the pods that it needs to come back.",
				Causes: []Cause{CauseBlocksOwnPods, CauseMutual, CauseBlocksKubeSystem}},
			{Reason: APIServiceUnavailable, For: soon, Summary: "An aggregated API is not available.",
				Causes: []Cause{CauseServiceMissing, CausePortMissing, CauseNoEndpoints, CauseUnreachable, CauseBlockedFromAPIServer,
					CauseDiscoveryFailed, CausePodNetworkNotRoutable, CauseControlPlaneTunnelDown, CauseAPIServerProxy, CauseServiceRouting}},
			{Reason: NamespaceStuckTerminating, For: later, Summary: "A namespace cannot finish deleting.",
				Causes: []Cause{CauseContentFailure, CauseDiscoveryFailure, CauseGroupVersionParsingFailure}},
		}),
		of("certificate", []Entry{
			{Reason: CertificateExpired, For: soon, Summary: "A certificate, or a CA on its chain, has expired.",
				Causes: []Cause{CauseCertificate, CauseIssuer, CauseBundle, CauseServed, CauseCRL}},
			{Reason: CertificateExpiring, For: later, Summary: "A certificate, or a CA on its chain, is near the end of its life.",
				Causes: []Cause{CauseCertificate, CauseIssuer, CauseBundle, CauseCRL}},
			{Reason: CertificateNotYetValid, For: soon, Summary: "A certificate's validity has not begun.",
				Causes: []Cause{CauseCertificate, CauseServed}},
			{Reason: CertificateRenewalOverdue, For: later, Summary: "A certificate should have been renewed by now.",
				Causes: []Cause{CauseCertificate, CauseIssuer, CauseBundle}},
			{Reason: CertificateExpiryDrift, For: time.Minute, Summary: "A certificate was replaced by one that ends earlier or lives shorter.",
				Causes: []Cause{CauseEndMovedEarlier, CauseLifetimeShrank}},
			{Reason: CertificateNameMismatch, For: later, Summary: "A certificate does not cover the name that it is used for.",
				Causes: []Cause{CauseSANMismatch, CauseNoSAN, CauseIngressHost}},
			{Reason: CertificateStale, For: later, Summary: "A server still serves the certificate from before its renewal.",
				Causes: []Cause{CauseServedDiffersFromStored}},
			{Reason: CertificateChainBroken, For: later, Summary: "A chain lacks a link that clients need.",
				Causes: []Cause{CauseMissingIntermediate, CauseAnchorNotRoot, CauseDuplicate}},
			{Reason: CertificateKeyMismatch, For: soon, Summary: "A private key does not belong to its certificate.",
				Causes: []Cause{CauseKeyMismatch, CauseChainOrder}},
			{Reason: CertificateIssuerChanged, For: time.Minute, Summary: "A CA's key or a certificate's issuer was replaced.",
				Causes: []Cause{CauseCAKeyChanged, CauseIssuerChanged}},
			{Reason: CertificateUntrusted, For: soon, Summary: "A certificate is not signed by the CA that its client trusts.",
				Causes: []Cause{CauseStaleCA, CauseUnknownIssuer, CauseIssuerDrift, CauseWeakSignature, CauseWrongUsage, CauseSeenInEvents}},
			{Reason: CertificateUnreadable, For: later, Summary: "A certificate, bundle or key store cannot be parsed.",
				Causes: []Cause{CauseMalformed, CauseBundlePartlyUnreadable}},
		}),
		of("rbac", []Entry{
			{Reason: RBACDenied, InfoOnly: true, Summary: "A subject was refused, and is not looping.",
				Causes: append(denialCauses(), CauseProbing, CauseAnonymous, CauseWebSocketFallback, CauseNowAllowed)},
			{Reason: RBACDenialLoop, For: soon, Summary: "A subject is refused the same request again and again.", Causes: denialCauses()},
			{Reason: RBACBindingBroken, For: later, Summary: "A binding refers to a role that does not exist.",
				Causes: []Cause{CauseRoleMissing}},
			{Reason: RBACAccessMissing, For: soon, Summary: "A subject lacks a right that it was declared to need.", Causes: nearMisses()},
			{Reason: RBACAuthenticationFailing, For: later, Summary: "A client keeps presenting a credential that is not accepted.", Causes: []Cause{CauseUnauthorized}},
		}),
		of("metadata", []Entry{
			{Reason: MetadataUnreachable, For: 2 * soon, Summary: "The cloud's metadata service does not answer.",
				Causes: []Cause{CauseDNS, CauseRefused, CauseDropped, CauseNoRoute, CauseNoAnswer, CauseMetadataServerUnhealthy, CauseProxied}},
			{Reason: MetadataHopLimit, For: 2 * soon, Summary: "The metadata service's token expires on its way to pods.", Causes: []Cause{CauseHopLimit}},
			{Reason: MetadataWrongProvider, For: later, Summary: "Something other than the expected cloud answers at the metadata address.", Causes: []Cause{CauseWrongProvider}},
			{Reason: MetadataExposed, For: 2 * soon, Summary: "The metadata service answers where it is meant to be blocked.", Causes: []Cause{CauseAnswers}},
			{Reason: MetadataBadResponse, For: 2 * soon, Summary: "The metadata service answers, but not usefully.",
				Causes: []Cause{CauseBadStatus, CauseForbidden, CauseThrottled}},
		}),
		of("podsecurity", []Entry{
			{Reason: PodSecurityRejected, For: soon, Summary: "A workload's pods are refused by Pod Security.",
				Causes: []Cause{CausePSARejected, CausePSARejectedInjected, CauseSCCRejected}},
			{Reason: PodSecurityWillReject, For: later, Summary: "Pod Security will refuse a workload's next pod.",
				Causes: []Cause{CauseWouldBeRejected, CauseWouldBeRejectedInjected}},
			{Reason: PodSecurityRootImage, For: soon, Summary: "The kubelet will not start a container under runAsNonRoot.",
				Causes: []Cause{CauseImageRunsAsRoot, CauseNonNumericUser, CauseRunAsUserZero, CauseWindowsAdministrator}},
			{Reason: PodSecurityCrashLoop, For: soon, Summary: "A workload crash-loops because of its confinement.",
				Causes: []Cause{CauseNeedsRoot, CauseReadOnlyRootFS, CauseReadOnlyVolume, CauseVolumePermissions, CauseCapabilityDropped,
					CausePrivilegedPort, CauseMountConflict, CauseSuspected}},
		}),
	)
}

func denialCauses() []Cause {
	return append(nearMisses(), CauseImpersonationDenied, CauseEscalationPrevented, CauseFinalizersPermission, CauseNodeIdentityMismatch,
		CauseNodeRefused)
}

func nearMisses() []Cause {
	return []Cause{CauseRuleMissing, CauseRoleMissing, CauseBindingWrongNamespace, CauseScopeMismatch, CauseResourceNameMismatch,
		CauseAPIGroupMismatch, CauseVerbMissing, CauseSubresourceMissing}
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
