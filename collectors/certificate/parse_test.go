package certificate

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzKubeconfig(f *testing.F) {
	f.Add(kubeconfigFor("a", "certificate-authority-data: Cg==", ""))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := parseKubeconfig(data); err != nil && !regexp.MustCompile(`^it is not a valid kubeconfig( line \d+)?$`).MatchString(err.Error()) {
			t.Errorf("the error may quote the file: %v", err)
		}
	})
}

func FuzzEndpoint(f *testing.F) {
	f.Add("[::1]:443,sni=a,ca=b,secret=c/d")
	f.Fuzz(func(t *testing.T, spec string) {
		if e, err := parseEndpoint(spec); err == nil && (e.target.ServerName == "" || !strings.HasPrefix(spec, e.target.Address)) {
			t.Errorf("%q became %+v", spec, e)
		}
	})
}
