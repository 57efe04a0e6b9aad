package facts

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Template is the part of a pod that bears on its confinement. It is stored
// encoded and interned, so replicas share one copy, and it can be a map key.
type Template struct{ encoded unique.Handle[string] }

// NewTemplate keeps what Pod Security and a crash diagnosis read, and drops the rest.
func NewTemplate(annotations map[string]string, spec *corev1.PodSpec) Template {
	kept := corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		HostNetwork: spec.HostNetwork, HostPID: spec.HostPID, HostIPC: spec.HostIPC, HostUsers: spec.HostUsers,
		SecurityContext: spec.SecurityContext, OS: spec.OS, RuntimeClassName: spec.RuntimeClassName,
	}}
	kept.Annotations = maps.Clone(annotations)
	maps.DeleteFunc(kept.Annotations, func(key, _ string) bool {
		return !strings.Contains(key, "seccomp.security.") && !strings.Contains(key, "apparmor.security.") && key != "openshift.io/scc"
	})
	for _, volume := range spec.Volumes {
		if !tokenVolume(volume.Name) || volume.Projected == nil {
			kept.Spec.Volumes = append(kept.Spec.Volumes, corev1.Volume{Name: volume.Name, VolumeSource: sourceType(volume.VolumeSource)})
		}
	}
	for _, container := range spec.InitContainers {
		kept.Spec.InitContainers = append(kept.Spec.InitContainers, confinement(container))
	}
	for _, container := range spec.Containers {
		kept.Spec.Containers = append(kept.Spec.Containers, confinement(container))
	}
	encoded, _ := kept.Marshal() // generated code; cannot fail
	return Template{unique.Make(string(encoded))}
}

// Decode returns the pod's annotations and spec, as far as they were kept.
func (t Template) Decode() *corev1.PodTemplateSpec {
	var template corev1.PodTemplateSpec
	if t != (Template{}) {
		_ = template.Unmarshal([]byte(t.encoded.Value())) // written by NewTemplate
	}
	return &template
}

// tokenVolume recognises the service account volume, whose name differs in every pod.
func tokenVolume(name string) bool { return strings.HasPrefix(name, "kube-api-access-") }

// sourceType keeps which member of the union is set, without its contents.
func sourceType(source corev1.VolumeSource) corev1.VolumeSource {
	for _, member := range reflect.ValueOf(&source).Elem().Fields() {
		if !member.IsNil() {
			member.Set(reflect.New(member.Type().Elem()))
		}
	}
	return source
}

func confinement(c corev1.Container) corev1.Container {
	return corev1.Container{
		Name: c.Name, Image: c.Image, Ports: c.Ports, SecurityContext: c.SecurityContext,
		LivenessProbe: c.LivenessProbe, ReadinessProbe: c.ReadinessProbe, StartupProbe: c.StartupProbe, Lifecycle: c.Lifecycle,
		VolumeMounts: slices.DeleteFunc(slices.Clone(c.VolumeMounts), func(m corev1.VolumeMount) bool { return tokenVolume(m.Name) }),
	}
}

// Labels is an interned label set.
type Labels struct{ encoded unique.Handle[string] }

// NewLabels interns a label set.
func NewLabels(set map[string]string) Labels { return Labels{unique.Make(labels.Set(set).String())} }

// Set returns the labels as a map.
func (l Labels) Set() labels.Set {
	set := labels.Set{}
	if l == (Labels{}) {
		return set
	}
	for pair := range strings.SplitSeq(l.encoded.Value(), ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			set[key] = value
		}
	}
	return set
}
