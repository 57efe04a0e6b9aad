package webhook

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// Causes on the API server's own side, which break every hook at once.
const (
	tunnelDown  = "control_plane_tunnel_down"
	proxyInWay  = "apiserver_proxy"
	notRoutable = "pod_network_not_routable"
)

// controlPlanePath recognises, in the API server's error, a fault that no firewall rule would mend.
func controlPlanePath(message string) verdict {
	if message == "" {
		return verdict{}
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
	}
	// A proxy that refuses CONNECT leaves only its reason phrase after the URL.
	barePhrase := regexp.MustCompile(`https://\S+: (Forbidden|Service Unavailable|Bad Gateway|Gateway Time-?[oO]ut|Proxy Authentication Required)\b`)
	switch {
	case says("ddress is not allowed"):
		return verdict{finding.WebhookBlockedFromAPIServer, notRoutable, "The control plane refuses to dial pod addresses outside its network, as with an overlay CNI on EKS.",
			"Run the webhook's pods with hostNetwork: true, on a port that is free on the nodes. A firewall rule will not help."}
	case says("No agent available", "konnectivity-server", "dial unix", "proxy error from", "dialing proxy", "SSH tunnel", "tunnel closed"):
		return verdict{finding.WebhookBlockedFromAPIServer, tunnelDown, "The control plane reaches pods through a tunnel, and the tunnel is down.",
			"Bring back the tunnel's agents, and check that each reaches every API server:" + text.Command("kubectl", "get", "pods", "-n", "kube-system", "-l", "k8s-app=konnectivity-agent")}
	case says("proxyconnect") || barePhrase.MatchString(message):
		return verdict{finding.WebhookBlockedFromAPIServer, proxyInWay, "The API server sends its webhook calls to an HTTP proxy.",
			"Add .svc, .cluster.local and the Service and pod ranges to NO_PROXY in the API server's manifest, on every control-plane node."}
	}
	return verdict{}
}

// firewallFix gives the rule to add, in the cloud's own terms if the Nodes reveal it.
func (o *observation) firewallFix(port int32) string {
	ports := []int32{port}
	if len(o.cluster.cutOffPorts) > 0 {
		ports = o.cluster.cutOffPorts
	}
	each := func(format, separator string) string {
		words := make([]string, len(ports))
		for i, port := range ports {
			words[i] = fmt.Sprintf(format, port)
		}
		return strings.Join(words, separator)
	}
	fix := fmt.Sprintf("Allow TCP port %s from the control plane to the nodes and their pods, in the firewall and in any NetworkPolicy. It is the pod's port that counts, not the Service's.", each("%d", ", "))
	const fillIn = " Fill in the capitals:\n  "
	switch scheme, _, _ := strings.Cut(o.cluster.providerID, ":"); scheme {
	case "gce":
		fix += fillIn + "gcloud compute firewall-rules create allow-webhook-" + each("%d", "-") + " --network NETWORK --direction INGRESS --source-ranges CONTROL_PLANE_CIDR --target-tags NODE_TAG --allow " + each("tcp:%d", ",")
	case "aws":
		fix += fillIn + each("aws ec2 authorize-security-group-ingress --group-id NODE_SECURITY_GROUP --source-group CLUSTER_SECURITY_GROUP --protocol tcp --port %d", "\n  ")
	case "azure":
		fix += fillIn + "az network nsg rule create --resource-group NODE_RESOURCE_GROUP --nsg-name NODE_NSG --name allow-webhook --priority 1000 --protocol Tcp --source-address-prefixes CONTROL_PLANE_CIDR --destination-port-ranges " + each("%d", " ")
	case "openstack":
		fix += fillIn + each("openstack security group rule create NODE_SECURITY_GROUP --remote-group CONTROL_PLANE_SECURITY_GROUP --protocol tcp --dst-port %d", "\n  ")
	}
	return fix
}

// cutOffPorts returns the blocked ports if the API server reaches none of several healthy backends: one cause, not many.
func cutOffPorts(observations []*observation) (ports []int32) {
	const several = 3
	blocked := map[string]bool{}
	for _, o := range observations {
		if o.probes.count(probe.answersAPIServer) > 0 {
			return nil
		}
		for _, p := range o.probes.where(probe.blocked) {
			blocked[o.backend.ServerName], ports = true, append(ports, p.Port)
		}
	}
	if len(blocked) < several {
		return nil
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
