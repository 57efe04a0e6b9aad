package certificate

import (
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// Names of the sources that are not resources.
const (
	filesSource   = "files"
	serversSource = "servers"
)

func fileSource(path string) finding.Source {
	if path == "." { // the paths in it have no prefix
		path = ""
	}
	return finding.Source{Name: filesSource, Scope: path}
}

func serverSource(address string) finding.Source {
	return finding.Source{Name: serversSource, Scope: address}
}

// unread is facts.Unread for one file or server.
func unread(source finding.Source, gap finding.Gap) facts.Reading {
	return facts.Reading{Source: source, Gaps: []finding.Gap{gap}}
}

// sourceOf returns the source that tells whether an object exists. It is the first that a finding names.
func sourceOf(object finding.Object) finding.Source {
	switch object.Kind {
	case fileKind:
		return fileSource(object.Name)
	case endpointKind, apiServerKind:
		return serverSource(object.Name)
	case credentialsKind:
		return finding.Source{Name: "kubeconfig"}
	case secretKind:
		return finding.InCluster("secrets", object.Namespace)
	case ingressKind:
		return finding.InCluster("ingresses", object.Namespace)
	}
	return finding.InCluster(strings.ToLower(object.Kind)+"s", object.Namespace)
}

// sources returns what the item's own certificates were read from.
func (it *item) sources() []finding.Source {
	sources, more := []finding.Source{sourceOf(it.Object)}, it.more()
	if more.referredFile != "" {
		sources = append(sources, fileSource(more.referredFile))
	}
	if s := more.server; s != nil && s.viaService {
		namespace := s.stored.Namespace
		sources = append(sources, finding.InCluster("services", namespace), finding.InCluster("endpointslices", namespace))
	}
	return sources
}

// chainSources adds the files that the item's CAs were read from.
func (it *item) chainSources() []finding.Source {
	sources := it.sources()
	for _, path := range it.more().caFiles {
		sources = append(sources, fileSource(path))
	}
	return sources
}

// lostSources returns the sources in which something may exist unseen. A file that is not found hides nothing.
func (o observation) lostSources() (lost sourceList) {
	for _, reading := range o.sourceReadings() {
		has := facts.Readings{reading}.Has
		deleted := reading.Source.Name == filesSource && has(finding.NotFound)
		if reading.Failed() && !deleted || has(finding.NotConfigured) {
			lost = append(lost, reading.Source)
		}
	}
	return lost
}

type sourceList []finding.Source

func (sources sourceList) covers(other finding.Source) bool {
	return slices.ContainsFunc(sources, func(s finding.Source) bool { return s.Takes(other) })
}
