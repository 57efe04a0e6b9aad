package certificate

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// endpoint is a TLS server that the user named.
type endpoint struct {
	target facts.TLSTarget
	caFile string
	// stored is the Secret or file that it should be serving, if any.
	stored finding.Object
}

// parseEndpoint parses HOST:PORT[,sni=NAME][,ca=FILE][,secret=NAMESPACE/NAME|,file=PATH].
func parseEndpoint(spec string) (endpoint, error) {
	invalid := fmt.Errorf("--certificate.endpoint=%q is not HOST:PORT[,sni=NAME][,ca=FILE][,secret=NAMESPACE/NAME|,file=PATH]", spec)
	parts := strings.Split(spec, ",")
	host, port, err := net.SplitHostPort(parts[0])
	if err != nil || host == "" || port == "" || strings.Contains(parts[0], "/") {
		return endpoint{}, invalid
	}
	e := endpoint{target: facts.TLSTarget{Address: parts[0], Named: true}}
	for _, option := range parts[1:] {
		key, value, _ := strings.Cut(option, "=")
		namespace, name, qualified := strings.Cut(value, "/")
		switch {
		case value == "":
			return endpoint{}, invalid
		case key == "sni":
			e.target.ServerName = value
		case key == "ca":
			e.caFile = value
		case key == "secret" && qualified:
			e.stored = finding.Object{Kind: secretKind, Namespace: namespace, Name: name}
		case key == "file":
			e.stored = finding.Object{Kind: fileKind, Name: filepath.Clean(value)}
		default:
			return endpoint{}, invalid
		}
	}
	e.target.ServerName = cmp.Or(e.target.ServerName, host)
	return e, nil
}

func (e endpoint) item(parser *pki.Parser) (*item, error) {
	it := &item{Object: finding.Object{Kind: "Endpoint", Name: e.target.Address, Item: e.target.ServerName}}
	it.edit().server = &server{target: e.target, own: true, stored: e.stored}
	if e.caFile == "" {
		return it, nil
	}
	data, err := readFile(e.caFile)
	it.bundle = parser.Parse(data).Certs
	if err == nil && len(it.bundle) == 0 {
		err = errors.New(noCertificate)
	}
	if err != nil {
		it.server.unverified = true
		return it, fileGap(e.caFile, err)
	}
	return it, nil
}
