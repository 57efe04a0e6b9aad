package certificate

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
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

// tidy undoes what editors and chat tools do to YAML. None of it can be part of a field that is read.
func tidy(data []byte) []byte {
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "```", "#").Replace(string(text.Decode(data))))
}

func isKubeconfig(data []byte) bool {
	lower := bytes.ToLower(data)
	return bytes.Contains(lower, []byte("clusters")) && regexp.MustCompile(`(?m)(^|")clusters"?[ \t]*:`).Match(lower) &&
		regexp.MustCompile(`\b(server|contexts)"?[ \t]*:`).Match(lower)
}

// parseKubeconfig tries the usual widths for any tabs, which YAML forbids.
func parseKubeconfig(data []byte) (config kubeconfig, err error) {
	for _, tab := range []string{"  ", "    ", "        "} {
		if config, err = parseSpaced(bytes.ReplaceAll(data, []byte("\t"), []byte(tab))); err == nil || !bytes.Contains(data, []byte("\t")) {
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
	if start := regexp.MustCompile(`(?mi)^(\{|(apiVersion|kind|clusters|contexts|users|current-context)[ \t]*:)`).FindIndex(data); start != nil && start[0] > 0 {
		config = kubeconfig{}
		if yaml.Unmarshal(data[start[0]:], &config) == nil {
			return config, nil
		}
	}
	if err != nil { // its text may quote a token
		err = errors.New(strings.TrimSpace("it is not a valid kubeconfig " + regexp.MustCompile(`line \d+`).FindString(err.Error())))
	}
	return config, err
}

func readKubeconfig(parser *pki.Parser, path string, data []byte) (items []*item, gap error) {
	object := func(entry string) finding.Object { return finding.Object{Kind: fileKind, Name: path, Item: entry} }
	config, err := parseKubeconfig(data)
	if err != nil {
		return []*item{newBundle(object(""), pki.Contents{Problems: []string{err.Error()}})}, nil //nolint:nilerr // a finding, not a gap
	}
	var gaps []error
	for _, entry := range config.Clusters {
		contents, err := readEntry(parser, path, entry.Cluster.CAData, entry.Cluster.CA)
		it := newBundle(object("cluster "+entry.Name), contents)
		gaps = append(gaps, err)
		if err == nil && (len(contents.Certs) > 0 || len(contents.Problems) == 0) {
			it.edit().server, err = serverOf(path, entry.Cluster)
			gaps = append(gaps, err)
		}
		items = append(items, it)
	}
	for _, entry := range config.Users {
		contents, err := readEntry(parser, path, entry.User.CertificateData, entry.User.Certificate)
		key, _ := readEntry(parser, path, entry.User.KeyData, "")
		contents.Keys = append(contents.Keys, key.Keys...)
		items, gaps = append(items, newIdentity(object("user "+entry.Name), contents, nil)), append(gaps, err)
	}
	return slices.DeleteFunc(items, (*item).empty), errors.Join(gaps...)
}

// readEntry parses inline data, or else the file that the kubeconfig refers to.
func readEntry(parser *pki.Parser, kubeconfigPath, inline, reference string) (pki.Contents, error) {
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(inline), ""))
	if err != nil {
		return pki.Contents{Problems: []string{"its inline data is not base64"}}, nil //nolint:nilerr // a problem of the entry
	}
	if len(data) == 0 && reference != "" {
		if !filepath.IsAbs(reference) {
			reference = filepath.Join(filepath.Dir(kubeconfigPath), reference)
		}
		if data, err = readFile(reference); err != nil {
			return pki.Contents{}, fileGap(reference+", which "+kubeconfigPath+" refers to,", err)
		}
	}
	contents := parser.Parse(data)
	if len(data) > 0 && len(contents.Certs)+len(contents.Problems) == 0 {
		contents.Problems = []string{noCertificate}
	}
	return contents, nil
}

// serverOf returns nil for a cluster whose clients verify nothing.
func serverOf(path string, cluster kubeconfigCluster) (s *server, gap error) {
	address, err := url.Parse(cluster.Server)
	if err == nil && address.Scheme == "https" && !cluster.Insecure {
		s = &server{target: facts.TLSTarget{
			Address:    net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443")),
			ServerName: cmp.Or(cluster.ServerName, address.Hostname()), Named: true,
		}}
	}
	if s != nil && cluster.Proxy != "" {
		return nil, &finding.Gap{Source: serversSource, Cause: finding.NotProbeable, Fix: path + " reaches its server through a proxy, so its trust is not checked."}
	}
	return s, nil
}
