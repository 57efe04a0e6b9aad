package finding

import (
	"fmt"
	"strings"
	"testing"
)

func TestHearsayIsConfined(t *testing.T) {
	measured := func(namespace string, severity Severity) Finding {
		return Finding{Severity: severity, Object: Object{Kind: "K", Namespace: namespace, Name: "m"}}
	}
	heard := func(in, about string, corroborated bool) Finding {
		return Finding{Severity: Critical, Object: Object{Kind: "K", Namespace: about, Name: "h"}, Heard: Heard{in, corroborated}}
	}
	linked := func(cause, symptom Finding) []Finding {
		cause.Explains, symptom.ExplainedBy = []Topic{"t"}, []Topic{"t"}
		return []Finding{cause, symptom}
	}
	for name, test := range map[string]struct {
		in   []Finding
		want string
	}{
		"alone it is a warning":       {[]Finding{heard("a", "a", false)}, "a/h warning hearsay"},
		"it may explain a breakage":   {[]Finding{heard("a", "a", true)}, "a/h critical hearsay"},
		"not of another namespace":    {[]Finding{heard("a", "b", true)}, ""},
		"nor of the cluster":          {[]Finding{heard("a", "", false)}, ""},
		"it folds into a measurement": {linked(measured("b", Critical), heard("a", "a", false)), "b/m critical measured"},
		"but does not raise one":      {linked(measured("b", Info), heard("a", "a", false)), "a/h warning hearsay, b/m info measured"},
		"nor hide one":                {linked(heard("a", "a", false), measured("b", Warning)), "a/h warning hearsay, b/m warning measured"},
		"except in its own namespace": {linked(heard("a", "a", false), measured("a", Warning)), "a/h warning hearsay"},
	} {
		var confined []Finding
		for _, f := range test.in {
			if f, stands := Confine(f); stands {
				confined = append(confined, f)
			}
		}
		var got []string
		for _, f := range Fold(confined) {
			got = append(got, fmt.Sprintf("%s/%s %s %s", f.Namespace, f.Name, f.Severity, f.Grade))
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
