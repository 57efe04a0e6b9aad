package certificate

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/memo"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

const fileKind = "File"

// fileReader reads the files anew each round, and parses only those that have changed:
// opening a key store can take a second.
type fileReader struct {
	parser    *pki.Parser
	passwords []string
	contents  memo.Cache[[sha256.Size]byte, pki.Contents]
	// foreignKeys are the private keys that the last read was not allowed to open.
	foreignKeys []string
}

// read returns the items in the files, telling their format by content.
func (r *fileReader) read(patterns []string) ([]*item, error) {
	r.contents.NextRound()
	r.foreignKeys = nil
	files, err := walk(patterns)
	gaps := []error{err}
	var items []*item
	parsed := map[string]pki.Contents{}
	for _, f := range files {
		data, err := readFile(f.path)
		if errors.Is(err, fs.ErrPermission) && !f.expected && filepath.Ext(f.path) == ".key" {
			// Hardened nodes give some keys to other users. Their certificates are still judged.
			r.foreignKeys = append(r.foreignKeys, f.path)
			continue
		} else if err != nil {
			gaps = append(gaps, fileGap(f.path, err))
			continue
		}
		if decoded := tidy(data); isKubeconfig(decoded) {
			found, err := readKubeconfig(r.parser, f.path, decoded)
			items, gaps = append(items, found...), append(gaps, err)
			continue
		}
		contents := r.contents.Get(sha256.Sum256(data), func() pki.Contents { return r.parser.Parse(data, r.passwords...) })
		if blank := len(bytes.TrimSpace(data)) == 0; !contents.Recognised && f.expected && (!blank || filepath.Base(f.path) != caKey) {
			contents.Problems = []string{noCertificate + ", key store or kubeconfig"}
		}
		parsed[f.path] = contents
	}

	casByFolder := map[string][]*pki.Cert{}
	for _, f := range files {
		if contents := parsed[f.path]; len(contents.Certs) > 0 && contents.Certs[0].IsCA {
			casByFolder[filepath.Dir(f.path)] = append(casByFolder[filepath.Dir(f.path)], contents.Certs...)
		}
	}
	for _, f := range files {
		contents := parsed[f.path]
		// A key is compared only if the scan came across it, so the user decides whether keys are read.
		if own := keyBeside(f.path); own != f.path && len(contents.Certs) > 0 && (isIdentity(contents) || len(contents.Certs) == 1) {
			contents.Keys = slices.Concat(contents.Keys, parsed[own].Keys)
		}
		found := newItems(finding.Object{Kind: fileKind, Name: f.path}, contents, issuersAmong(casByFolder[filepath.Dir(f.path)], contents.Certs))
		if info, err := os.Stat(f.path); err == nil && len(found) > 0 {
			found[0].written = info.ModTime()
		}
		items = append(items, found...)
	}
	return items, errors.Join(gaps...)
}

// issuersAmong returns the CAs that bear the name of one of a chain's issuers. A
// folder holds several CAs, and leaves whose CA lies elsewhere, so only these are its own.
func issuersAmong(cas, chain []*pki.Cert) []*pki.Cert {
	// k3s and OpenShift append the time of creation to a signer's name.
	stem := func(name string) string {
		before, _, _ := strings.Cut(name, "@")
		return before
	}
	return slices.DeleteFunc(slices.Clone(cas), func(ca *pki.Cert) bool {
		return len(chain) == 0 || chain[0].SelfIssued && !chain[0].IsCA || !slices.ContainsFunc(chain, func(c *pki.Cert) bool { return stem(c.Issuer) == stem(ca.Subject) })
	})
}
