// Package sourcetest is a cluster made of YAML, for fast tests. Its objects go through
// the same projections as a live cluster's, but get none of the API server's defaults.
package sourcetest

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
)

// Store holds objects. A change has reached every watch when its method returns.
type Store struct {
	t       testing.TB
	decoder runtime.Decoder

	mu      sync.Mutex
	objects map[objectKey]runtime.Object
	gaps    map[string]*finding.Gap
	mirrors []mirror
}

type objectKey struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

type mirror struct {
	resource facts.Resource
	sink     objects.Sink
}

func newStore(t testing.TB) *Store {
	t.Helper()
	scheme, err := facts.NewScheme()
	if err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	return &Store{t: t, decoder: decoder, objects: map[objectKey]runtime.Object{}, gaps: map[string]*finding.Gap{}}
}

// Mirror implements objects.Store.
func (s *Store) Mirror(_ context.Context, resource facts.Resource, sink objects.Sink) {
	s.change(func() { s.mirrors = append(s.mirrors, mirror{resource, sink}) })
}

// Apply adds or replaces the objects of YAML documents, in which tabs may stand for spaces.
func (s *Store) Apply(manifests ...string) {
	s.t.Helper()
	decoded := s.decode(manifests)
	s.change(func() { maps.Copy(s.objects, decoded) })
}

// Delete removes the objects of YAML documents.
func (s *Store) Delete(manifests ...string) {
	s.t.Helper()
	decoded := s.decode(manifests)
	s.change(func() {
		for key := range decoded {
			delete(s.objects, key)
		}
	})
}

// Forbid revokes the right to a resource, such as "secrets".
func (s *Store) Forbid(resource string) {
	s.change(func() {
		s.gaps[resource] = &finding.Gap{Source: resource, Cause: finding.Forbidden, Fix: "Grant the right to list " + resource + "."}
	})
}

// Allow grants it again.
func (s *Store) Allow(resource string) { s.change(func() { delete(s.gaps, resource) }) }

// Watched reports whether anything has started to watch a resource.
func (s *Store) Watched(resource string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.mirrors, func(m mirror) bool { return m.resource.Resource == resource })
}

func (s *Store) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	for _, m := range s.mirrors {
		if gap := s.gaps[m.resource.Resource]; gap != nil {
			m.sink.Forget(gap)
			continue
		}
		_ = m.sink.Replace(func(add func(runtime.Object)) error {
			for _, object := range s.selected(m.resource) {
				add(object)
			}
			return nil
		})
	}
}

// selected returns copies of the objects that a list of the resource would give, in its order.
func (s *Store) selected(resource facts.Resource) (selected []runtime.Object) {
	selects := objects.Selector(resource)
	for _, key := range slices.SortedFunc(maps.Keys(s.objects), func(a, b objectKey) int { return strings.Compare(a.namespace+"/"+a.name, b.namespace+"/"+b.name) }) {
		object := s.objects[key]
		if key.resource == resource.GroupVersionResource && selects(object) {
			selected = append(selected, object.DeepCopyObject())
		}
	}
	return selected
}

func metadataOf(object runtime.Object) metav1.Object {
	metadata, _ := meta.Accessor(object) // every kind in the scheme has some
	return metadata
}

func (s *Store) decode(manifests []string) map[objectKey]runtime.Object {
	s.t.Helper()
	decoded := map[objectKey]runtime.Object{}
	all := strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "\t", "  ")
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(all)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return decoded
		}
		if document, err = yaml.YAMLToJSON(document); err != nil {
			s.t.Fatalf("%v in %s", err, all)
		}
		if string(document) == "null" {
			continue
		}
		object, kind, err := s.decoder.Decode(document, nil, nil)
		if err != nil {
			s.t.Fatalf("%v in %s", err, document)
		}
		resource, _ := meta.UnsafeGuessKindToResource(*kind)
		resource.Resource = strings.Replace(resource.Resource, "gatewaies", "gateways", 1) // it guesses wrong
		decoded[objectKey{resource, metadataOf(object).GetNamespace(), metadataOf(object).GetName()}] = object
	}
}
