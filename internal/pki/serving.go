package pki

import (
	"maps"
	"slices"
)

// KeysServing returns the keys of a Secret that hold a certificate for a host, first in their chain.
func KeysServing(data map[string][]byte, host string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(data)), func(key string) bool {
		certs := new(Parser).Recognise(data[key]).Certs
		return len(certs) == 0 || !certs[0].Verifiable() || !certs[0].Covers(host)
	})
}
