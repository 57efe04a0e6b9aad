package receiver

import (
	"bytes"
	"cmp"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

func (r *Receiver) validate() error {
	o := r.options
	secured := o.CertFile != "" && (o.ClientCAFile != "" || o.TokenFile != "")
	switch {
	case !secured && !o.Insecure:
		return errors.New("the audit receiver would be open to anyone; " +
			"give it --audit.tls-cert-file and --audit.tls-key-file, " +
			"with --audit.client-ca-file or --audit.token-file, or pass --audit.insecure")
	case o.ClientCAFile != "" && o.CertFile == "":
		return errors.New("--audit.client-ca-file needs --audit.tls-cert-file")
	case o.ClientCAFile != "" && r.clientCAs().Equal(x509.NewCertPool()):
		return fmt.Errorf("--audit.client-ca-file: %s is missing or holds no certificate", o.ClientCAFile)
	case o.TokenFile != "" && r.token() == "":
		return fmt.Errorf("--audit.token-file: %s is missing or empty", o.TokenFile)
	}
	if _, err := r.certificate(); o.CertFile != "" && err != nil {
		return fmt.Errorf("--audit.tls-cert-file and --audit.tls-key-file: %w", err)
	}
	return nil
}

func (r *Receiver) certificate() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(r.options.CertFile, r.options.KeyFile)
	return &pair, err
}

func (r *Receiver) token() string {
	content, _ := os.ReadFile(r.options.TokenFile)
	return string(bytes.TrimSpace(text.Decode(content)))
}

func (r *Receiver) clientCAs() *x509.CertPool {
	content, _ := os.ReadFile(r.options.ClientCAFile)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(text.Decode(content))
	return pool
}

// isOwn reports whether a peer has this replica's certificate. Replicas share one, so they need no other credential.
func (r *Receiver) isOwn(peer *x509.Certificate) bool {
	own, err := r.certificate()
	return err == nil && bytes.Equal(own.Certificate[0], peer.Raw)
}

func (r *Receiver) authorized(request *http.Request) bool {
	if r.options.ClientCAFile == "" && r.options.TokenFile == "" {
		return true
	}
	bearer := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	offered := cmp.Or(request.Header.Get("X-Amz-Firehose-Access-Key"), bearer)
	if offered != "" && subtle.ConstantTimeCompare([]byte(offered), []byte(r.token())) == 1 {
		return true
	}
	if request.TLS == nil || len(request.TLS.PeerCertificates) == 0 {
		return false
	}
	chain := request.TLS.PeerCertificates
	options := x509.VerifyOptions{
		Roots: r.clientCAs(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	_, err := chain[0].Verify(options)
	return err == nil || r.isOwn(chain[0])
}
