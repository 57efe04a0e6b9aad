package metadata

import (
	"net/http"
	"regexp"
	"strings"
)

// provider is how one cloud's metadata service is recognised, and asked a harmless question.
type provider struct {
	name string
	// endpoint is contacted only when --metadata.endpoint is not set.
	endpoint string
	// path is empty for a service that serves only credentials, which is probed by connecting.
	path    string
	headers map[string]string
	// answer matches this provider's own answer. replyHeader, if set, must come back as it was sent.
	answer      string
	replyHeader string
	// sessionHeader, if set, carries a session token, which is fetched with PUT.
	sessionHeader string
	// proof is a path that look-alikes lack. It is asked for only if the service gave no token.
	proof string

	// dmi holds patterns for DMI files, and providerID one for a Node's, that mean this cloud.
	dmi        map[string]string
	providerID string
}

// auto is the provider that stands for whichever cloud the machine or its Node names.
const auto = "auto"

const tokenPath = "/latest/api/token" //nolint:gosec // a path, not a credential

func providers() []provider {
	const linkLocal, number = "http://169.254.169.254", `^\d+$`
	// Instances from before Nitro name Xen as their vendor. OpenStack on VMware names VMware as its product.
	const xenOnEC2, nova = `[\d.]+\.amazon`, "OpenStack (Nova|Compute)"
	aws := provider{
		name: "aws", endpoint: linkLocal, path: "/latest/meta-data/instance-id", answer: `^i-\w+$`,
		sessionHeader: "X-aws-ec2-metadata-token", proof: "/latest/dynamic/instance-identity/document",
		dmi: map[string]string{"sys_vendor": "Amazon EC2", "bios_version": xenOnEC2, "product_version": xenOnEC2}, providerID: "^aws://",
	}
	awsIPv6 := aws
	awsIPv6.name, awsIPv6.endpoint, awsIPv6.dmi, awsIPv6.providerID = "aws-ipv6", "http://[fd00:ec2::254]", nil, ""
	return []provider{
		aws, awsIPv6,
		{name: "eks-pod-identity", endpoint: "http://169.254.170.23"},
		{name: "eks-pod-identity-ipv6", endpoint: "http://[fd00:ec2::23]"},
		{name: "gcp", endpoint: "http://metadata.google.internal", path: "/computeMetadata/v1/instance/id",
			headers: map[string]string{"Metadata-Flavor": "Google"}, replyHeader: "Metadata-Flavor",
			dmi: map[string]string{"product_name": "Google( Compute Engine)?"}, providerID: "^gce://"},
		{name: "azure", endpoint: linkLocal, path: "/metadata/instance/compute/location?api-version=2021-02-01&format=text",
			headers: map[string]string{"Metadata": "true"}, answer: `^[A-Za-z0-9]+$`,
			dmi: map[string]string{"chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77"}, providerID: "^azure://"},
		// Oracle stands before OpenStack, whose product name it can share.
		{name: "oracle", endpoint: linkLocal, path: "/opc/v2/instance/id", headers: map[string]string{"Authorization": "Bearer Oracle"}, answer: `^ocid1\.`,
			dmi: map[string]string{"chassis_asset_tag": "OracleCloud.com"}, providerID: `^(ocid1\.|oci://)`},
		{name: "openstack", endpoint: linkLocal, path: "/openstack", answer: `(?m)^(latest|\d{4}-\d\d-\d\d)\s*$`,
			dmi: map[string]string{"product_name": nova, "chassis_asset_tag": nova + "|OpenTelekomCloud|SAP CCloud VM|HUAWEICLOUD|Samsung Cloud Platform"}, providerID: "^openstack://"},
		{name: "alibaba", endpoint: "http://100.100.100.200", path: "/2016-01-01/meta-data/instance-id", answer: `^i-\w+$`, sessionHeader: "X-aliyun-ecs-metadata-token",
			dmi: map[string]string{"product_name": "Alibaba Cloud ECS"}, providerID: `^(alicloud://)?[a-z]+-[\w-]+\.i-\w+$`},
		{name: "digitalocean", endpoint: linkLocal, path: "/metadata/v1/id", answer: number,
			dmi: map[string]string{"sys_vendor": "DigitalOcean"}, providerID: "^digitalocean://"},
		{name: "hetzner", endpoint: linkLocal, path: "/hetzner/v1/metadata/instance-id", answer: number,
			dmi: map[string]string{"sys_vendor": "Hetzner"}, providerID: "^hcloud://"},
	}
}

// ProviderNames lists what --metadata.provider takes.
func ProviderNames() []string {
	names := []string{auto}
	for _, p := range providers() {
		names = append(names, p.name)
	}
	return names
}

func (p provider) genuine(body string, header http.Header) bool {
	return regexp.MustCompile(p.answer).MatchString(strings.TrimSpace(body)) && header.Get(p.replyHeader) == p.headers[p.replyHeader]
}

// byProviderID returns the name of the cloud, or "".
func byProviderID(id string) string {
	for _, p := range providers() {
		if p.providerID != "" && regexp.MustCompile(p.providerID).MatchString(id) {
			return p.name
		}
	}
	return ""
}
