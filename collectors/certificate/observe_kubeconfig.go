package certificate

import (
	"encoding/base64"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// addKubeconfig adds an item for each cluster's CA and each user's certificate.
func (s *scan) addKubeconfig(path string, data []byte) {
	object := func(entry string) finding.Object { return finding.Object{Kind: fileKind, Name: path, Item: entry} }
	config, err := parseKubeconfig(data)
	if err != nil {
		s.items = append(s.items, newBundle(object(""), pki.Contents{Problems: []string{err.Error()}}))
		return
	}
	for _, cluster := range config.Clusters {
		entry, ok := s.readEntry(object("cluster "+cluster.Name), cluster.Cluster.CAData, cluster.Cluster.CA)
		if !ok {
			continue
		}
		it := newBundle(entry.object, entry.contents)
		target, verified := cluster.Cluster.target()
		caDamaged := len(it.bundle) == 0 && len(entry.contents.Problems) > 0
		switch {
		case !verified || caDamaged:
		case cluster.Cluster.Proxy != "":
			s.readings = append(s.readings, facts.Unread(finding.Gap{
				Source: serversSource, Cause: finding.NotProbeable,
				Fix: path + " reaches its server through a proxy, so its trust is not checked.",
			}))
		default:
			it.edit().server = &server{target: target}
		}
		s.addEntry(it, entry)
	}
	for _, user := range config.Users {
		entry, ok := s.readEntry(object("user "+user.Name), user.User.CertificateData, user.User.Certificate)
		if !ok {
			continue
		}
		key, _ := s.readEntry(entry.object, user.User.KeyData, "")
		entry.contents.Keys = append(entry.contents.Keys, key.contents.Keys...)
		if it := newIdentity(entry.object, entry.contents, nil); !it.empty() {
			s.addEntry(it, entry)
		}
	}
}

// kubeconfigEntry is the certificates of a cluster or a user, and the file that they are in unless they are inline.
type kubeconfigEntry struct {
	object   finding.Object
	contents pki.Contents
	file     string
}

func (s *scan) addEntry(it *item, entry kubeconfigEntry) {
	if entry.file != "" {
		it.edit().referredFile = entry.file
	}
	s.items = append(s.items, it)
}

// readEntry parses inline data, or else the file that the kubeconfig refers to. It reports false after a gap.
func (s *scan) readEntry(object finding.Object, inline, reference string) (entry kubeconfigEntry, ok bool) {
	entry.object = object
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(inline), ""))
	if err != nil {
		entry.contents.Problems = []string{"its inline data is not base64"}
		return entry, true
	}
	if len(data) == 0 && reference != "" {
		if entry.file = reference; !filepath.IsAbs(reference) {
			entry.file = filepath.Join(filepath.Dir(object.Name), reference)
		}
		if data, err = readFile(entry.file); err != nil {
			s.readings = append(s.readings, unreadFile(entry.file, entry.file+", which "+object.Name+" refers to,", err))
			if !errors.Is(err, fs.ErrNotExist) {
				s.unread = append(s.unread, object)
			}
			return entry, false
		}
	}
	entry.contents = s.parser.Parse(data)
	if len(data) > 0 && len(entry.contents.Certs)+len(entry.contents.Problems) == 0 {
		entry.contents.Problems = []string{noCertificate}
	}
	return entry, true
}
