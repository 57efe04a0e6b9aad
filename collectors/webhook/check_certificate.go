package webhook

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// bundleFix names whoever keeps the caBundle, since that would undo an edit.
func (o *observation) bundleFix() string {
	injector := o.hook.Injector
	if injector.Controller == "" {
		return "Put the CA that signs its certificate into caBundle. If GitOps or Helm keeps resetting that field, let an injector own it."
	}
	fix := "Its caBundle is kept by " + injector.Controller + ", which has not updated it"
	if injector.From != "" {
		fix += " from " + injector.From
	}
	fix += ". See that this controller runs, and read its log."
	switch injector.Controller {
	case facts.CertManagerInjector:
		fix += text.Command("kubectl", "get", "deployments,pods", "-A", "-l", "app.kubernetes.io/component=cainjector")
	case facts.OpenShiftInjector:
		fix += text.Command("kubectl", "get", "deployments,pods", "-n", "openshift-service-ca")
	}
	return fix
}

// mismatchFix goes by which side is behind. A restart helps only a server that is, and otherwise
// closes the connections that calls still live on.
func (o *observation) mismatchFix(served *pki.Cert, anchors []*pki.Cert) string {
	newerCA := slices.ContainsFunc(anchors, func(ca *pki.Cert) bool { return ca.NotBefore.After(served.NotBefore) })
	callsSurvive := o.overruled(verdict{reason: finding.WebhookUntrusted})
	if newerCA && !callsSurvive {
		return "The CA in caBundle is newer than the certificate that is served. Have that CA issue the webhook's certificate, and once its Secret holds it, restart the pods if they do not reload it." +
			"\nIf the served certificate is the right one: " + o.bundleFix()
	}
	return "Do not restart the webhook's pods or the API server: that mends nothing, and closes any connection that still works. " + o.bundleFix()
}

// checkBundle needs no network: the API server cannot even build a client from a caBundle that is not PEM.
func checkBundle(o *observation) verdict {
	if len(o.hook.CABundle) == 0 || x509.NewCertPool().AppendCertsFromPEM(o.hook.CABundle) {
		return verdict{}
	}
	return verdict{finding.WebhookUntrusted, "ca_bundle_invalid",
		fmt.Sprintf("Its caBundle (%s) holds no PEM certificate, as when a placeholder was never replaced.", text.Count(len(o.hook.CABundle), "byte")), o.bundleFix()}
}

// checkCertificate verifies what each endpoint serves, as the API server would.
func checkCertificate(o *observation) verdict {
	if o.hook.SkipVerify || o.backend.IsAPIServer() {
		return verdict{}
	}
	anchors := pki.ParsePEM(o.hook.CABundle).Certs
	for _, p := range o.probes.where(probe.answersDirectly) {
		chain := pki.NewCerts(p.direct.Chain)
		_, fault := pki.VerifyServer(chain, anchors, o.backend.ServerName, o.now)
		if fault == nil {
			continue
		}
		v := verdict{finding.WebhookUntrusted, fault.Cause, fmt.Sprintf("The API server cannot verify the certificate of %s: %s.", p, fault.Detail),
			"Issue a new serving certificate, and restart the pods if they do not reload it."}
		switch unknownCA := fault.Cause == pki.StaleCA || fault.Cause == pki.UnknownIssuer; {
		case fault.Cause == pki.NoSAN, fault.Cause == pki.SANMismatch:
			v.reason, v.fix = finding.WebhookNameMismatch, fmt.Sprintf("Issue the certificate with the DNS name %s, and restart the pods if they do not reload it.", o.backend.ServerName)
		case unknownCA && len(anchors) == 0 && o.backend.URL != "":
			continue // the API server's system roots are not ours, so only real calls can tell
		case unknownCA && len(anchors) == 0:
			v.cause, v.fix = "ca_bundle_empty", o.bundleFix()
			v.evidence += " Its caBundle is empty."
		case unknownCA:
			v.cause, v.fix = "ca_bundle_mismatch", o.mismatchFix(chain[0], anchors)
		}
		return v
	}
	return verdict{}
}
