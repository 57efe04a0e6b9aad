package certificate

import (
	"fmt"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Threshold is a share of a certificate's lifetime before its end, with a cap.
type Threshold struct {
	Share float64
	Cap   time.Duration
}

func (t Threshold) reached(from, until, now time.Time) bool {
	return until.Sub(now) < min(t.Cap, time.Duration(t.Share*float64(until.Sub(from))))
}

// Thresholds say when a certificate is overdue, expiring, and about to expire.
type Thresholds struct{ Overdue, Warning, Critical Threshold }

// clockSkew is how far ahead an issuer's clock may be without a finding.
const clockSkew = time.Minute

// checkExpiry judges the certificate that ends first on the item's best path.
// renewBy is when its owner means to have renewed it, or zero.
func checkExpiry(it *item, renewBy time.Time, t Thresholds, now time.Time) []finding.Finding {
	c := it.limiting()
	if c == nil {
		return nil
	}
	own := c == it.main()
	// An owner gets a little time to do the renewal that has fallen due.
	missedRenewal := !renewBy.IsZero() && now.After(renewBy.Add(min(time.Hour, it.main().Lifetime()/100)))
	f := finding.Finding{Cause: "certificate", Severity: finding.Critical, Object: it.Object}
	var state string
	ends := func() string {
		return fmt.Sprintf("ends in %s, on %s, after a life of %s", text.Duration(c.NotAfter.Sub(now)), text.Time(c.NotAfter), text.Duration(c.Lifetime()))
	}
	switch main := it.main(); {
	case now.After(c.NotAfter):
		f.Reason, state = finding.CertificateExpired, fmt.Sprintf("expired %s ago, on %s", text.Duration(now.Sub(c.NotAfter)), text.Time(c.NotAfter))
	case main.NotBefore.Sub(now) > clockSkew && (it.path != nil || len(it.bundle) == 1):
		c, own = main, true
		f.Reason, state = finding.CertificateNotYetValid, fmt.Sprintf("is not valid for another %s, until %s", text.Duration(c.NotBefore.Sub(now)), text.Time(c.NotBefore))
	case t.Critical.reached(c.NotBefore, c.NotAfter, now):
		f.Reason, state = finding.CertificateExpiring, ends()
	case t.Warning.reached(c.NotBefore, c.NotAfter, now):
		f.Reason, f.Severity, state = finding.CertificateExpiring, finding.Warning, ends()
	case missedRenewal:
		c, own = main, true
		f.Reason, f.Severity, state = finding.CertificateRenewalOverdue, finding.Warning, fmt.Sprintf("was due for renewal on %s, and %s", text.Time(renewBy), ends())
	case (renewBy.IsZero() || !own) && t.Overdue.reached(c.NotBefore, c.NotAfter, now):
		f.Reason, f.Severity, state = finding.CertificateRenewalOverdue, finding.Warning, ends()+", later than any automatic renewal waits"
	default:
		return nil
	}

	f.Evidence, f.Fix = fmt.Sprintf("%s %s.", c, state), renewalFix(it)
	same, holder := finding.About("dates", string(c.Fingerprint)), finding.About("dates held", string(c.Fingerprint))
	f.Explains, f.ExplainedBy = []finding.Topic{same}, []finding.Topic{holder, same}
	switch {
	case f.Reason == finding.CertificateNotYetValid:
		f.Fix = "Correct the clock of the machine that issued it, or of this one, and issue it again."
	case !own:
		f.Cause, f.Evidence = "issuer", fmt.Sprintf("Its chain depends on %s, which %s.", c, state)
		f.Fix = "Renew that CA, give clients the new one, and issue the certificate again."
	case it.path == nil:
		f.Cause, f.Fix = "bundle", "Add the CA's successor to the bundle."
		if len(it.bundle) > 1 {
			f.Evidence += " No CA in the bundle lasts longer."
		}
	case !it.more().live: // where it is stored is where it is mended
		f.Explains, f.ExplainedBy = []finding.Topic{holder}, []finding.Topic{holder}
	}
	return []finding.Finding{f}
}

func renewalFix(it *item) string {
	switch {
	case it.certificate != "":
		return "cert-manager owns this Secret, and would undo an edit. See why it has not renewed it:" +
			text.Command("kubectl", "describe", "certificate", "-n", it.Namespace, it.certificate)
	case it.Kind == secretKind:
		return "Renew it. If a controller should have, see why it has not:" + text.Command("kubectl", "get", "events", "-n", it.Namespace, "--field-selector", "type=Warning")
	case it.Kind == fileKind && it.Item != "":
		return "Generate this kubeconfig again, or point it at the certificate that is rotated, and restart what uses it."
	case it.Kind == fileKind:
		return "Renew it and restart what uses it. kubeadm does so with `kubeadm certs renew all`; k3s and RKE2 do when they restart."
	}
	return "Renew the server's certificate, and make it load the new one."
}

// checkCRLs reports a revocation list that is past, or close to, its next update.
func checkCRLs(it *item, t Thresholds, now time.Time) []finding.Finding {
	crl, ok := firstDue(it.more().crls)
	if !ok || !t.Warning.reached(crl.ThisUpdate, crl.NextUpdate, now) {
		return nil
	}
	f := finding.Finding{
		Reason: finding.CertificateExpiring, Cause: "crl", Severity: finding.Warning, Object: it.Object, Fix: "Fetch or sign a new list.",
		Evidence: fmt.Sprintf("The revocation list of %q runs out on %s. After that, clients that check it refuse every certificate of this CA.", crl.Issuer, text.Time(crl.NextUpdate)),
	}
	if now.After(crl.NextUpdate) {
		f.Reason, f.Severity = finding.CertificateExpired, finding.Critical
	}
	return []finding.Finding{f}
}

func firstDue(crls []pki.CRL) (first pki.CRL, ok bool) {
	for _, crl := range crls {
		if !crl.NextUpdate.IsZero() && (!ok || crl.NextUpdate.Before(first.NextUpdate)) {
			first, ok = crl, true
		}
	}
	return first, ok
}
