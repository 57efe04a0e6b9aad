// Package kubeconfig reads scanned kubeconfigs with client-go's loader. It opens
// no file and runs no plugin, and tokens and passwords never leave it.
package kubeconfig

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
	"github.com/blindspotexporter/blindspot-exporter/internal/yamlsize"
)

// Config is the parts of a kubeconfig that concern TLS, sorted by name.
type Config struct {
	Clusters []Cluster
	Users    []User
}

// Cluster is a server, and how its clients verify it.
type Cluster struct {
	Name, Server, ServerName string
	CA                       PEM
	Insecure, HasProxy       bool
	// Problem says why client-go makes no client of it, if that is so.
	Problem string
}

// User is a client certificate and its key. Either may be empty.
type User struct {
	Name             string
	Certificate, Key PEM
}

// PEM is given inline, or as the path of a file.
type PEM struct {
	Data []byte
	Path string
}

var lineNumber = regexp.MustCompile(`line \d+`)

// Load returns what client-go loads. The error is a clause that quotes nothing of the data.
func Load(data []byte) (Config, error) {
	const refusal = "kubectl and client-go do not load it as a kubeconfig: "
	if err := yamlsize.Check(data); err != nil {
		return Config{}, err
	}
	loaded, err := clientcmd.Load(data)
	if err != nil {
		return Config{}, errors.New(refusal + explainLoadError(err.Error(), text.Decode(data)))
	}
	if len(loaded.Clusters)+len(loaded.AuthInfos) == 0 && bytes.Contains(data, []byte("-data")) {
		return Config{}, errors.New(refusal + "they find no cluster and no user in it")
	}
	var config Config
	for _, name := range slices.Sorted(maps.Keys(loaded.Clusters)) {
		c := loaded.Clusters[name]
		config.Clusters = append(config.Clusters, Cluster{
			Name: name, Server: c.Server, ServerName: c.TLSServerName, CA: PEM{c.CertificateAuthorityData, c.CertificateAuthority},
			Insecure: c.InsecureSkipTLSVerify, HasProxy: c.ProxyURL != "", Problem: clusterProblem(c),
		})
	}
	for _, name := range slices.Sorted(maps.Keys(loaded.AuthInfos)) {
		u := loaded.AuthInfos[name]
		config.Users = append(config.Users, User{name, PEM{u.ClientCertificateData, u.ClientCertificate}, PEM{u.ClientKeyData, u.ClientKey}})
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
