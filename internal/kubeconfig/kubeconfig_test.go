package kubeconfig

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/internal/yamlsize"
)

const sample = `clusters: [{name: c, cluster: {server: "https://a.example", %s}}]
contexts: [{name: c, context: {cluster: c, user: u}}]
current-context: c
users: [{name: u, user: {token: private}}]
`

func TestClusterHasAProblemIfClientGoMakesNoClient(t *testing.T) {
	ca, path := pkitest.PEM(pkitest.NewCA("ca")), t.TempDir()+"/ca.crt"
	if err := os.WriteFile(path, ca, 0o600); err != nil {
		t.Fatal(err)
	}
	const insecure = "insecure-skip-tls-verify: true, "
	inline, file := "certificate-authority-data: "+base64.StdEncoding.EncodeToString(ca)+", ", "certificate-authority: "+path+", "
	for _, fields := range []string{"", inline, file, insecure, inline + file, inline + insecure, file + insecure} {
		data := fmt.Appendf(nil, sample, fields)
		config, err := Load(data)
		if err != nil {
			t.Fatal(err)
		}
		client, err := clientcmd.RESTConfigFromKubeConfig(data)
		if err == nil {
			_, err = rest.TLSConfigFor(client)
		}
		if problem := config.Clusters[0].Problem; (problem == "") != (err == nil) {
			t.Errorf("%s: got %q, and client-go says %v", fields, problem, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(fmt.Appendf(nil, sample, "certificate-authority-data: Cg=="))
	f.Add([]byte("users: [{name: u, user: {token: *private}}]"))
	f.Add([]byte("users: [{name: u, user: {token: private}}, {name: u}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Load(data); err != nil && strings.Contains(err.Error(), "private") {
			t.Errorf("the error quotes the file: %v", err)
		}
	})
}

func TestAliasesOfALargeScalarAreRefused(t *testing.T) {
	config := "apiVersion: v1\nlarge: &large " + strings.Repeat("x", 90_000) + "\nmany: [" + strings.Repeat("*large,", 5000) + "]\n"
	if _, err := Load([]byte(config)); !errors.Is(err, yamlsize.ErrAliases) {
		t.Errorf("got %v", err)
	}
}
