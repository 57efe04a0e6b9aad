package certificate

import (
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// The budget for the key stores of one object.
const mostOwnPasswords, mostIterations = 8, 20_000_000

// keyring has the passwords to try on the key stores of one object.
type keyring struct {
	given []string
	data  map[string][]byte
	// own are the sorted keys of the object that hold a password.
	own []string
}

func newKeyring(given []string, data map[string][]byte) keyring {
	k := keyring{given: given, data: data}
	for key := range data {
		if lower := strings.ToLower(key); strings.Contains(lower, "password") || strings.Contains(lower, "passphrase") {
			k.own = append(k.own, key)
		}
	}
	slices.Sort(k.own)
	return k
}

// passwordsFor returns those that were given, and then the object's own that are nearest by name, as a.password is to a.p12.
func (k keyring) passwordsFor(store string) []string {
	next, _ := slices.BinarySearch(k.own, store)
	passwords := slices.Clip(k.given)
	for step, taken := 0, 0; step < len(k.own) && taken < mostOwnPasswords; step++ {
		for _, i := range []int{next + step, next - 1 - step} {
			if i < 0 || i >= len(k.own) || taken == mostOwnPasswords {
				continue
			}
			taken++
			if password := strings.TrimRight(string(k.data[k.own[i]]), "\r\n"); !slices.Contains(passwords, password) {
				passwords = append(passwords, password)
			}
		}
	}
	return passwords
}

// tooCostly returns the key stores among some keys, if trying them all would take too much hashing.
func (k keyring) tooCostly(keys []string) (stores []string) {
	total := 0
	for _, key := range keys {
		if iterations := pki.Iterations(k.data[key], len(k.given)+min(len(k.own), mostOwnPasswords)); iterations > 0 {
			stores, total = append(stores, key), total+iterations
		}
	}
	if total <= mostIterations {
		return nil
	}
	return stores
}
