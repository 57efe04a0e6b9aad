package certificate

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/kubeconfig"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// addKubeconfig adds an item for each cluster's CA and each user's certificate. It reports false if the file is no kubeconfig.
func (s *scan) addKubeconfig(f file, data []byte) bool {
	if !mentionsKubeconfig(data) {
		return false
	}
	object := func(entry string) finding.Object { return finding.Object{Kind: fileKind, Name: f.path, Item: entry} }
	config, err := kubeconfig.Load(data)
	if err != nil {
		isMeant := isMeantAsKubeconfig(f, data)
		if isMeant {
			s.items = append(s.items, newBundle(object(""), pki.Contents{Problems: []string{err.Error()}}))
		}
		return isMeant
	}
	for _, cluster := range config.Clusters {
		s.addCluster(object(clusterEntry+cluster.Name), cluster)
	}
	for _, user := range config.Users {
		s.addUser(object(userEntry+user.Name), user)
	}
	return len(config.Clusters)+len(config.Users) > 0 || f.expected
}

func (s *scan) addCluster(object finding.Object, cluster kubeconfig.Cluster) {
	if cluster.Problem != "" {
		s.items = append(s.items, newBundle(object, pki.Contents{Problems: []string{cluster.Problem}}))
		return
	}
	data, file, ok := s.readEntry(object, cluster.CA)
	if !ok {
		return
	}
	contents := s.parser.Load(data)
	it := newBundle(object, contents)
	switch target, verified := targetOf(cluster); {
	case !verified || contents.Refused:
	case cluster.HasProxy:
		s.readings = append(s.readings, facts.Unread(finding.Gap{
			Source: serversSource, Cause: finding.NotProbeable,
			Fix: object.Name + " reaches its server through a proxy, so its trust is not checked.",
		}))
	default:
		it.edit().server = &server{target: target}
	}
	s.addEntry(it, file)
}

// addUser compares a key only if it is inline or in the certificate's file: the user decides whether files of keys are read.
func (s *scan) addUser(object finding.Object, user kubeconfig.User) {
	data, file, ok := s.readEntry(object, user.Certificate)
	if !ok || len(data) == 0 {
		return
	}
	contents := s.parser.Load(data)
	if len(user.Key.Data) > 0 {
		contents = s.parser.WithKey(contents, data, user.Key.Data)
	} else if file != "" && user.Key.Path == user.Certificate.Path {
		contents = s.parser.WithKey(contents, data, data)
	}
	s.addEntry(newIdentity(object, contents, pki.Contents{}), file)
}

func (s *scan) addEntry(it *item, file string) {
	if file != "" {
		it.edit().referredFile = file
	}
	s.items = append(s.items, it)
}

// readEntry returns inline data, or else the file that the kubeconfig refers to. It reports false after a gap.
func (s *scan) readEntry(object finding.Object, entry kubeconfig.PEM) (data []byte, file string, ok bool) {
	if len(entry.Data) > 0 || entry.Path == "" {
		return entry.Data, "", true
	}
	if file = entry.Path; !filepath.IsAbs(file) {
		file = filepath.Join(filepath.Dir(object.Name), file)
	}
	data, err := readFile(file)
	if err != nil {
		s.readings = append(s.readings, unreadFile(file, file+", which "+object.Name+" refers to,", err))
		if !errors.Is(err, fs.ErrNotExist) {
			s.unread = append(s.unread, object)
		}
	}
	return data, file, err == nil
}
