package certificate

import (
	"strings"
	"testing"
)

func FuzzKubeconfig(f *testing.F) {
	f.Add(kubeconfigFor("a", "certificate-authority-data: Cg==", ""))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := loadKubeconfig(append(data, "\ntoken: private"...)); err != nil && strings.Contains(err.Error(), "private") {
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
