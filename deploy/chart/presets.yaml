# Host folders to mount, and what to scan in them, for nodeFiles.preset.
none: {mounts: [], paths: []}
kubeadm:
  mounts: [/etc/kubernetes, /var/lib/kubelet/pki]
  paths: [/etc/kubernetes, /var/lib/kubelet/pki]
openshift:
  mounts: [/etc/kubernetes, /var/lib/kubelet/pki]
  paths: [/etc/kubernetes, /var/lib/kubelet/pki]
k3s:
  mounts: [/var/lib/rancher/k3s]
  paths: [/var/lib/rancher/k3s/server/tls, /var/lib/rancher/k3s/server/cred/*.kubeconfig, /var/lib/rancher/k3s/agent/*.crt, /var/lib/rancher/k3s/agent/*.kubeconfig]
rke2:
  mounts: [/var/lib/rancher/rke2]
  paths: [/var/lib/rancher/rke2/server/tls, /var/lib/rancher/rke2/server/cred/*.kubeconfig, /var/lib/rancher/rke2/agent/*.crt, /var/lib/rancher/rke2/agent/*.kubeconfig]
