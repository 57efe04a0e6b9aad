package certificate

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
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
	const form = "HOST:PORT[,sni=NAME][,ca=FILE][,secret=NAMESPACE/NAME|,file=PATH]"
	invalid := fmt.Errorf("--certificate.endpoint=%q is not %s", spec, form)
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
