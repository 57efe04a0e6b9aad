package certificate

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// addKubeconfig adds an item for each cluster's CA and each user's certificate. It reports false if the file is no kubeconfig.
func (s *scan) addKubeconfig(f file, data []byte) bool {
	if !mentionsKubeconfig(data) {
		return false
	}
	object := func(entry string) finding.Object { return finding.Object{Kind: fileKind, Name: f.path, Item: entry} }
	config, err := loadKubeconfig(data)
	if err != nil {
		isMeant := isMeantAsKubeconfig(f, data)
		if isMeant {
			s.items = append(s.items, newBundle(object(""), pki.Contents{Problems: []string{err.Error()}}))
		}
		return isMeant
	}
	for _, name := range slices.Sorted(maps.Keys(config.Clusters)) {
		s.addCluster(object(clusterEntry+name), config.Clusters[name])
	}
	for _, name := range slices.Sorted(maps.Keys(config.AuthInfos)) {
		s.addUser(object(userEntry+name), config.AuthInfos[name])
	}
	return len(config.Clusters)+len(config.AuthInfos) > 0 || f.expected
}

func (s *scan) addCluster(object finding.Object, cluster *clientcmdapi.Cluster) {
	if problem := clusterProblem(cluster); problem != "" {
		s.items = append(s.items, newBundle(object, pki.Contents{Problems: []string{problem}}))
		return
	}
	data, file, ok := s.readEntry(object, cluster.CertificateAuthorityData, cluster.CertificateAuthority)
	if !ok {
		return
	}
	contents := s.parser.Load(data)
	it := newBundle(object, contents)
	switch target, verified := targetOf(cluster); {
	case !verified || contents.Refused:
	case cluster.ProxyURL != "":
		s.readings = append(s.readings, facts.Unread(finding.Gap{
			Source: serversSource, Cause: finding.NotProbeable,
			Fix: object.Name + " reaches its server through a proxy, so its trust is not checked.",
		}))
	default:
		it.edit().server = &server{target: target}
	}
	s.addEntry(it, file)
}

// addUser compares a key only if it is inline: the user decides whether files of keys are read.
func (s *scan) addUser(object finding.Object, user *clientcmdapi.AuthInfo) {
	data, file, ok := s.readEntry(object, user.ClientCertificateData, user.ClientCertificate)
	if !ok || len(data) == 0 {
		return
	}
	contents := s.parser.Load(data)
	if len(user.ClientKeyData) > 0 {
		contents = s.parser.WithKey(contents, data, user.ClientKeyData)
	} else if file != "" && user.ClientKey == user.ClientCertificate {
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
func (s *scan) readEntry(object finding.Object, inline []byte, reference string) (data []byte, file string, ok bool) {
	if len(inline) > 0 || reference == "" {
		return inline, "", true
	}
	if file = reference; !filepath.IsAbs(reference) {
		file = filepath.Join(filepath.Dir(object.Name), reference)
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
