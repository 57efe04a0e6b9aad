package certificate

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// kubeconfig has only the fields that are read, so tokens and exec plugins never
// leave the parser. Unlike clientcmd's, one damaged entry does not fail the rest.
type kubeconfig struct {
	Clusters []struct {
		Name    string
		Cluster kubeconfigCluster
	}
	Users []struct {
		Name string
		User struct {
			Certificate     string `json:"client-certificate"`
			CertificateData string `json:"client-certificate-data"`
			KeyData         string `json:"client-key-data"`
		}
	}
}

type kubeconfigCluster struct {
	Server     string
	ServerName string `json:"tls-server-name"`
	Insecure   bool   `json:"insecure-skip-tls-verify"`
	Proxy      string `json:"proxy-url"`
	CA         string `json:"certificate-authority"`
	CAData     string `json:"certificate-authority-data"`
}

var (
	clustersField   = regexp.MustCompile(`(?m)(^|")clusters"?[ \t]*:`)
	serverField     = regexp.MustCompile(`\b(server|contexts)"?[ \t]*:`)
	kubeconfigStart = regexp.MustCompile(`(?mi)^(\{|(apiVersion|kind|clusters|contexts|users|current-context)[ \t]*:)`)
	lineNumber      = regexp.MustCompile(`line \d+`)
)

// tidy undoes what editors and chat tools do to YAML. None of it can be part of a field that is read.
func tidy(data []byte) []byte {
	repairs := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "```", "#")
	return []byte(repairs.Replace(string(text.Decode(data))))
}

func isKubeconfig(data []byte) bool {
	lower := bytes.ToLower(data)
	return bytes.Contains(lower, []byte("clusters")) && clustersField.Match(lower) && serverField.Match(lower)
}

// parseKubeconfig tries the usual widths for any tabs, which YAML forbids.
func parseKubeconfig(data []byte) (config kubeconfig, err error) {
	for _, tab := range []string{"  ", "    ", "        "} {
		config, err = parseSpaced(bytes.ReplaceAll(data, []byte("\t"), []byte(tab)))
		if err == nil || !bytes.Contains(data, []byte("\t")) {
			break
		}
	}
	return config, err
}

func parseSpaced(data []byte) (config kubeconfig, err error) {
	if err = yaml.Unmarshal(data, &config); err == nil && len(config.Clusters)+len(config.Users) > 0 {
		return config, nil
	}
	// Try again without what was saved above it, such as a prompt or a warning.
	if start := kubeconfigStart.FindIndex(data); start != nil && start[0] > 0 {
		config = kubeconfig{}
		if yaml.Unmarshal(data[start[0]:], &config) == nil {
			return config, nil
		}
	}
	if err != nil { // its text may quote a token
		err = errors.New(strings.TrimSpace("it is not a valid kubeconfig " + lineNumber.FindString(err.Error())))
	}
	return config, err
}

// target returns the cluster's server, unless its clients verify nothing.
func (c kubeconfigCluster) target() (target facts.TLSTarget, verified bool) {
	address, err := url.Parse(c.Server)
	if err != nil || address.Scheme != "https" || c.Insecure {
		return facts.TLSTarget{}, false
	}
	return facts.TLSTarget{
		Address:    net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443")),
		ServerName: cmp.Or(c.ServerName, address.Hostname()),
		Named:      true,
	}, true
}
