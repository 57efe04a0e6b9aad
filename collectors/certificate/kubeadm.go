package certificate

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// kubeadmFolder returns the folder of the kubeadm PKI that the item is a leaf of, usually /etc/kubernetes, or nothing.
func kubeadmFolder(it *item) string {
	if it.Kind != fileKind || it.path == nil || it.more().referredFile != "" {
		return ""
	}
	folder, name := filepath.Dir(it.Name), filepath.Base(it.Name)
	isOneOf := func(names ...string) bool { return slices.Contains(names, name) }
	switch {
	case isOneOf("admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf", "kubelet.conf") &&
		strings.HasPrefix(it.Item, userEntry):
		return folder
	case isOneOf("apiserver.crt", "apiserver-kubelet-client.crt", "apiserver-etcd-client.crt", "front-proxy-client.crt"):
		return filepath.Join(folder, "..")
	case isOneOf("server.crt", "peer.crt", "healthcheck-client.crt") && filepath.Base(folder) == "etcd":
		return filepath.Join(folder, "..", "..")
	}
	return ""
}

// kubeadmFix stands for all the leaves of one PKI, since their findings are folded into one.
func kubeadmFix(it *item) finding.Fix {
	return finding.Say("This file has the name that kubeadm gives it. If kubeadm made it, see what is due on this node:").
		Run(finding.Program("kubeadm", "certs", "check-expiration")).
		Say("If the CAs are in date, keep a copy of %s, and renew. The CAs stay as they are:", kubeadmFolder(it)).
		Run(finding.Program("kubeadm", "certs", "renew", "all")).
		Say("Then restart the control plane's static pods, one node at a time, and copy admin.conf again to whoever uses it. " +
			"kubelet.conf is not renewed: point it at the certificate that the kubelet rotates.")
}
