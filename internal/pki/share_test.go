package pki

import (
	"runtime"
	"testing"
	"weak"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
)

func TestACAGoesWithItsParser(t *testing.T) {
	ca := weak.Make(LoadBundle(pkitest.PEM(pkitest.NewCA("ca"))).Certs[0])
	runtime.GC()
	if ca.Value() != nil {
		t.Error("it is still held")
	}
}
