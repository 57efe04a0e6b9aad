package certificate

import (
	"strings"
	"testing"
)

func FuzzEndpoint(f *testing.F) {
	f.Add("[::1]:443,sni=a,ca=b,secret=c/d")
	f.Fuzz(func(t *testing.T, spec string) {
		if e, err := parseEndpoint(spec); err == nil && (e.target.ServerName == "" || !strings.HasPrefix(spec, e.target.Address)) {
			t.Errorf("%q became %+v", spec, e)
		}
	})
}
