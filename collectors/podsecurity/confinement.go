package podsecurity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// confinement is what a container's settings forbid it.
type confinement struct {
	// nonRoot names the setting that keeps it from being root, if there is one.
	nonRoot      string
	readOnlyRoot bool
	dropped      []corev1.Capability
	added        []corev1.Capability
	fsGroup      bool
	mounts       []mount
}

type mount struct {
	corev1.VolumeMount
	source corev1.VolumeSource
}

func confinementOf(spec *corev1.PodSpec, name string) confinement {
	var c confinement
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	i := slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == name })
	if i < 0 {
		return c
	}
	own := ptr.Deref(containers[i].SecurityContext, corev1.SecurityContext{})
	shared := ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	if user := ptr.Deref(cmp.Or(own.RunAsUser, shared.RunAsUser), 0); user != 0 {
		c.nonRoot = fmt.Sprintf("runAsUser: %d", user)
	} else if ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false) {
		c.nonRoot = "runAsNonRoot: true"
	}
	c.readOnlyRoot, c.fsGroup = ptr.Deref(own.ReadOnlyRootFilesystem, false), shared.FSGroup != nil
	if own.Capabilities != nil && !ptr.Deref(own.Privileged, false) {
		c.dropped, c.added = own.Capabilities.Drop, own.Capabilities.Add
	}
	for _, m := range containers[i].VolumeMounts {
		if v := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name }); v >= 0 {
			c.mounts = append(c.mounts, mount{m, spec.Volumes[v].VolumeSource})
		}
	}
	return c
}

func (c confinement) confined() bool { return c.nonRoot != "" || c.readOnlyRoot || len(c.dropped) > 0 }

func (c confinement) lacks(capability corev1.Capability) bool {
	return (slices.Contains(c.dropped, "ALL") || slices.Contains(c.dropped, "all") || slices.Contains(c.dropped, capability)) && !slices.Contains(c.added, capability)
}

// mountOf returns the innermost mount that holds the path, or nil for the image's own files.
func (c confinement) mountOf(path string) *mount {
	var innermost *mount
	for i, m := range c.mounts {
		inside := strings.HasPrefix(path+"/", strings.TrimSuffix(m.MountPath, "/")+"/")
		if inside && (innermost == nil || len(m.MountPath) > len(innermost.MountPath)) {
			innermost = &c.mounts[i]
		}
	}
	return innermost
}
