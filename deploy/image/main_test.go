package main

import "testing"

func TestVersionIn(t *testing.T) {
	for tag, want := range map[string]string{"1.2.3": "1.2.3", "v1.2.3-rc.1": "1.2.3-rc.1", "1.2": "1.2", "latest": "", "1a2b3c4": "", "go1.26": ""} {
		if got := versionIn(tag); got != want {
			t.Errorf("%s: got %q, want %q", tag, got, want)
		}
	}
}
