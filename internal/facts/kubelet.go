package facts

import (
	"regexp"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// KubeletRefusal is a kubelet's refusal of the API server, which calls it for logs, exec and port-forward.
type KubeletRefusal struct {
	// User is whom the kubelet takes the API server for. It is empty if the kubelet accepts no credential of it.
	User string
	Access
}

func (r *KubeletRefusal) Error() string { return r.Unwrap().Error() }

// Unwrap returns the gap that this is to whoever wanted a log. No right of the exporter's would close it.
func (*KubeletRefusal) Unwrap() error {
	return &finding.Gap{Source: "pods/log", Cause: finding.Unreadable,
		Fix: "A kubelet refuses the API server. Check the API server's --kubelet-client-certificate, and that its user has system:kubelet-api-admin."}
}

// From 1.32 the kubelet may try several subresources. The last is proxy, which covers the others.
var kubeletMessage = regexp.MustCompile(`^(?:unable to upgrade connection: |pods(?:/log)? "[^"\\]*" is forbidden: )?` +
	`Forbidden \(user=([^,\n]{1,253}), verb=([a-z]{1,20}), resource=nodes, ?subresource(?:\(s\))?=\[?(?:[a-z]+ )*([a-z]{1,20})\]?\)`)

// ParseKubeletRefusal reads the message that the API server passes on.
func ParseKubeletRefusal(message string) (KubeletRefusal, bool) {
	m := kubeletMessage.FindStringSubmatch(message)
	if m == nil {
		return KubeletRefusal{}, false
	}
	return KubeletRefusal{User: m[1], Access: Access{Verb: m[2], Resource: "nodes", Subresource: m[3]}}, true
}
