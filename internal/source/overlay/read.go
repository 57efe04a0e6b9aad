package overlay

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/archive"
	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/manifest"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Manifests are the objects of a change, as the API server would store them.
type Manifests struct {
	// Gaps name what could not be read.
	Gaps []finding.Gap

	objects []manifest.Object
	byRef   map[facts.Ref]manifest.Object
	// others counts those of kinds that are not read.
	others int
}

// Read reads manifests. Those that name no namespace get the given one.
func Read(ctx context.Context, walker *archive.Walker, paths []string, namespace string) (*Manifests, error) {
	reader, err := manifest.NewReader(manifest.Options{Strict: true})
	if err != nil {
		return nil, err
	}
	var skipped []manifest.Problem
	walker.Visit = func(file archive.File) error {
		content := bufio.NewReader(text.NewReader(file.Content))
		if start, _ := content.Peek(content.Size()); !manifest.MayHoldObjects(file.Name, start) {
			return nil
		}
		return reader.Read(file.Name, content)
	}
	walker.Skip = func(name string, err error) {
		skipped = append(skipped, manifest.Problem{At: finding.Location{File: name}, Why: err.Error()})
	}
	for _, path := range paths {
		if err = walker.Walk(ctx, path); err != nil {
			break
		}
	}
	contents, finishErr := reader.Finish()
	contents.Problems = append(skipped, contents.Problems...)
	if len(paths) > 0 {
		err = cmp.Or(err, finishErr, contents.Empty())
	}
	if err != nil {
		return nil, err
	}
	m := &Manifests{Gaps: contents.Gaps(finding.Manifests), others: contents.Others, byRef: map[facts.Ref]manifest.Object{}}
	for _, o := range slices.Backward(contents.Objects) { // of two copies, the later is what stays
		setDefaults(o, namespace)
		if _, repeated := m.byRef[o.Ref()]; !repeated && isApplied(o) {
			m.objects, m.byRef[o.Ref()] = append(m.objects, o), o
		}
	}
	slices.Reverse(m.objects)
	return m, nil
}

// Count is the number of objects, of whatever kind.
func (m *Manifests) Count() int { return len(m.objects) + m.others }

// isApplied leaves out what only a controller writes, and the hooks that Helm runs at no install or upgrade.
func isApplied(o manifest.Object) bool {
	hooks, isHook := o.GetAnnotations()["helm.sh/hook"]
	atOtherTimes := isHook && !strings.Contains(hooks, "install") && !strings.Contains(hooks, "upgrade")
	return !atOtherTimes && !slices.Contains([]string{"Event", "EndpointSlice", "CertificateSigningRequest"}, o.Kind.Kind)
}

// setDefaults does what the API server would, as far as any check depends on it.
func setDefaults(o manifest.Object, namespace string) {
	o.SetResourceVersion(facts.PlannedVersion)
	if o.SetNamespace(cmp.Or(o.GetNamespace(), namespace)); !o.Kind.Namespaced {
		o.SetNamespace("")
	}
	switch o := o.APIObject.(type) {
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
	case *corev1.Secret:
		o.Type = cmp.Or(o.Type, corev1.SecretTypeOpaque)
		for key, value := range o.StringData {
			o.Data = union(o.Data, map[string][]byte{key: []byte(value)})
		}
	}
	for _, bundle := range caBundles(o.APIObject) {
		// Kubebuilder's placeholder is a line end, and an injector overwrites any.
		if len(bytes.TrimSpace(*bundle)) == 0 || facts.HasInjector(o) {
			*bundle = nil
		}
	}
}
