package certificate

import (
	"bytes"
	"cmp"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// The item of a kubeconfig's entry is one of these, and its name.
const clusterEntry, userEntry = "cluster ", "user "

var (
	clustersField = regexp.MustCompile(`\bclusters"?\s*:`)
	topClusters   = regexp.MustCompile(`(?m)(^|["{\r])clusters"?\s*:`)
	ownField      = regexp.MustCompile(`\b(contexts|current-context|certificate-authority(-data)?|client-certificate(-data)?)"?\s*:`)
	generatorMark = regexp.MustCompile(`^#!|<<-?\s*['"]?[A-Z]|\{\{|\$\{|(?m:^(metadata|data|spec):)`)
	lineNumber    = regexp.MustCompile(`line \d+`)
)

// mentionsKubeconfig spares the loader the files that cannot be one.
func mentionsKubeconfig(data []byte) bool {
	lower := bytes.ToLower(text.Decode(data))
	return bytes.Contains(lower, []byte("clusters")) && clustersField.Match(lower)
}

// isMeantAsKubeconfig tells a kubeconfig that does not load from a script, template, manifest or note that holds one.
func isMeantAsKubeconfig(f file, data []byte) bool {
	extensions := []string{"", ".conf", ".config", ".yaml", ".yml", ".json"}
	decoded := text.Decode(data)
	standsAlone := slices.Contains(extensions, filepath.Ext(f.path)) && topClusters.Match(decoded) && !generatorMark.Match(decoded)
	return ownField.Match(bytes.ToLower(decoded)) && (f.expected || standsAlone)
}

// loadKubeconfig asks client-go's loader, which runs no plugin and opens no file. The error quotes nothing of the data.
func loadKubeconfig(data []byte) (*clientcmdapi.Config, error) {
	const refusal = "kubectl and client-go do not load it as a kubeconfig: "
	config, err := clientcmd.Load(data)
	switch {
	case err != nil:
		return nil, errors.New(refusal + explainLoadError(err.Error(), text.Decode(data)))
	case len(config.Clusters)+len(config.AuthInfos) == 0 && bytes.Contains(data, []byte("-data")):
		return nil, errors.New(refusal + "they find no cluster and no user in it")
	}
	return config, nil
}

// explainLoadError puts the loader's error in words of our own, since it may quote a token.
func explainLoadError(message string, data []byte) string {
	says := func(phrase string) bool { return strings.Contains(message, phrase) }
	switch {
	case says("illegal base64"):
		return "a field that ends in -data is not base64"
	case says("duplicate name"):
		return "two entries of one list have the same name"
	case says("is registered"):
		return "its kind is not Config, or its apiVersion not v1"
	case !says("yaml:"):
		return "a field has the wrong type, or it is not valid JSON"
	}
	why := "it is not valid YAML"
	if line := lineNumber.FindString(message); line != "" {
		why += " near " + line
	}
	switch {
	case bytes.Contains(data, []byte("\n\t")):
		return why + ", and is indented with tabs"
	case bytes.Contains(data, []byte("\u00a0")):
		return why + ", and holds no-break spaces"
	}
	return why + ", as when other text was saved with it"
}

// clusterProblem returns client-go's objection to the way in which a cluster names its CA, or nothing.
func clusterProblem(c *clientcmdapi.Cluster) string {
	hasFile, hasData := c.CertificateAuthority != "", len(c.CertificateAuthorityData) > 0
	switch {
	case hasFile && hasData:
		return "client-go refuses certificate-authority together with certificate-authority-data"
	case c.InsecureSkipTLSVerify && (hasFile || hasData):
		return "client-go refuses a CA together with insecure-skip-tls-verify"
	}
	return ""
}

// targetOf returns a cluster's server, unless its clients verify nothing.
func targetOf(c *clientcmdapi.Cluster) (target facts.TLSTarget, verified bool) {
	address, err := url.Parse(c.Server)
	if err != nil || address.Scheme != "https" || c.InsecureSkipTLSVerify {
		return facts.TLSTarget{}, false
	}
	return facts.TLSTarget{
		Address:    net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443")),
		ServerName: cmp.Or(c.TLSServerName, address.Hostname()),
		Named:      true,
	}, true
}
