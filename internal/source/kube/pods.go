package kube

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Ref names a namespaced object.
type Ref struct{ Kind, Namespace, Name string }

// Object returns the reference as the subject of a finding.
func (r Ref) Object(item string) finding.Object {
	return finding.Object{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name, Item: item}
}

// Pod is what is kept of a pod that has not finished.
type Pod struct {
	Namespace, Name string
	// Owner is the pod's controller, or the pod itself.
	Owner          Ref
	ServiceAccount string
	Created        time.Time
	Labels         Labels
	Template       Template
	// Secrets names the Secrets that the pod mounts or takes variables from.
	Secrets []string
	// Troubled lists the containers that keep failing or cannot be created.
	Troubled []Trouble
}

// Trouble is the state of a container that does not run.
type Trouble struct {
	Container string
	Restarts  int32
	// Waiting and WaitingMessage say why the kubelet does not start it.
	Waiting, WaitingMessage string
	// Crashed is true if it keeps exiting; the other fields describe the last exit.
	Crashed            bool
	ExitCode           int32
	ExitReason         string
	TerminationMessage string
}

func watchPods(c *Cluster) *Watch[*Pod] {
	resource := Core("pods")
	resource.Fields = "status.phase!=Succeeded,status.phase!=Failed"
	return NewWatch(c, resource, func(o *corev1.Pod) (*Pod, bool) { return NewPod(o), o.DeletionTimestamp == nil })
}

// NewPod keeps the facts of a pod.
func NewPod(o *corev1.Pod) *Pod {
	pod := &Pod{
		Namespace: o.Namespace, Name: o.Name, Owner: ownerOf(o, "Pod"), ServiceAccount: o.Spec.ServiceAccountName, Created: o.CreationTimestamp.Time,
		Labels: NewLabels(o.Labels), Template: NewTemplate(o.Annotations, &o.Spec), Secrets: secretsOf(&o.Spec),
	}
	for _, status := range slices.Concat(o.Status.InitContainerStatuses, o.Status.ContainerStatuses) {
		if trouble, ok := troubleOf(status); ok {
			pod.Troubled = append(pod.Troubled, trouble)
		}
	}
	return pod
}

// troubleOf sees a crash loop in all its phases (waiting, just exited, briefly
// running), so that a finding does not blink with each restart.
func troubleOf(status corev1.ContainerStatus) (Trouble, bool) {
	const loopingRestarts = 2
	trouble := Trouble{Container: status.Name, Restarts: status.RestartCount}
	if waiting := status.State.Waiting; waiting != nil {
		trouble.Waiting, trouble.WaitingMessage = waiting.Reason, waiting.Message
	}
	exit := status.State.Terminated
	if exit == nil {
		exit = status.LastTerminationState.Terminated
	}
	backingOff := trouble.Waiting == "CrashLoopBackOff"
	if exit != nil {
		trouble.ExitCode, trouble.ExitReason, trouble.TerminationMessage = exit.ExitCode, exit.Reason, exit.Message
	}
	trouble.Crashed = backingOff || trouble.ExitCode != 0 && !status.Ready && status.RestartCount >= loopingRestarts
	return trouble, trouble.Crashed || trouble.Waiting == "CreateContainerConfigError"
}

func ownerOf(o metav1.Object, kind string) Ref {
	if owner := metav1.GetControllerOf(o); owner != nil {
		return Ref{Kind: owner.Kind, Namespace: o.GetNamespace(), Name: owner.Name}
	}
	return Ref{Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName()}
}

func secretsOf(spec *corev1.PodSpec) []string {
	var names []string
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				names = append(names, variable.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Clip(slices.Compact(names))
}

// PreviousLog returns the tail of a container's last run.
func (c *Cluster) PreviousLog(ctx context.Context, pod *Pod, container string) (tail string, err error) {
	const tailLines, tailBytes, source = 50, 64 << 10, "pods/log"
	conn, err := c.connect()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	err = c.guarded(ctx, Access{Verb: "get", Resource: "pods", Subresource: "log", Namespace: pod.Namespace}, func() error {
		stream, err := conn.api.Get().AbsPath("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, "log").SetHeader("Accept", "*/*").
			Param("container", container).Param("previous", "true").MaxRetries(0).
			Param("tailLines", strconv.Itoa(tailLines)).Param("limitBytes", strconv.Itoa(tailBytes)).Stream(ctx)
		if err == nil {
			defer stream.Close()
			var content []byte
			content, err = io.ReadAll(io.LimitReader(stream, tailBytes))
			tail = string(content)
		}
		if err == nil {
			return nil
		}
		if gap := conn.explain(err, source, "get pods/log in namespace "+pod.Namespace); gap.Cause == finding.Forbidden {
			return gap
		}
		return &finding.Gap{Source: source, Cause: finding.Unreadable, Fix: fmt.Sprintf("The previous log of pod %s/%s cannot be read (%s). Check the API server's path to that node's kubelet.",
			pod.Namespace, pod.Name, text.Shorten(err.Error(), 200))}
	})
	return tail, err
}
