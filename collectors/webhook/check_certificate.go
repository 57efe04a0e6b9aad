package webhook

import (
	"crypto/x509"
	"fmt"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const injectBundle = "Put the CA that signs its certificate into caBundle. If GitOps or Helm keeps resetting that field, let the injector own it."

// checkBundle needs no network: the API server cannot even build a client from a caBundle that is not PEM.
func checkBundle(o *observation) verdict {
	if len(o.hook.CABundle) == 0 || x509.NewCertPool().AppendCertsFromPEM(o.hook.CABundle) {
		return verdict{}
	}
	return verdict{finding.WebhookUntrusted, "ca_bundle_invalid",
		fmt.Sprintf("Its caBundle (%s) holds no PEM certificate, as when a placeholder was never replaced.", text.Count(len(o.hook.CABundle), "byte")), injectBundle}
}

// checkCertificate verifies what each endpoint serves, as the API server would.
func checkCertificate(o *observation) verdict {
	if o.hook.SkipVerify || o.backend.IsAPIServer() {
		return verdict{}
	}
	anchors := pki.ParsePEM(o.hook.CABundle).Certs
	for _, p := range o.probes.where(probe.answersDirectly) {
		_, fault := pki.VerifyServer(pki.NewCerts(p.direct.Chain), anchors, o.backend.ServerName, o.now)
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
			v.cause, v.fix = "ca_bundle_empty", injectBundle
			v.evidence += " Its caBundle is empty."
		case unknownCA:
			v.cause, v.fix = "ca_bundle_mismatch", "If the Secret is newer than the pods, restart them. Otherwise: "+injectBundle
		}
		return v
	}
	return verdict{}
}
