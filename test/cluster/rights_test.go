package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// checkRights fails if the account of one of the chart's pods has a right that it has not used.
func checkRights(c *lab.Cluster) {
	accounts := map[string]bool{}
	for _, pod := range c.ListPods(lab.ChartNamespace, "") {
		accounts[pod.Spec.ServiceAccountName] = true
	}
	lab.Check(c.T, lab.Expect(len(accounts) == 3, "want accounts for the Deployment, the audit files and the other DaemonSets, got %v", accounts))
	for account := range accounts {
		c.Eventually("every right of "+account+" to be used", func() error {
			all, unused := validation.Covers(usedBy(c, account), grantedTo(c, account))
			return lab.Expect(all, "%v", unused)
		})
	}
}

// usedBy returns the rights that one of the chart's accounts used, having checked that it was refused none, and wrote only what it may.
func usedBy(c *lab.Cluster, account string) (used []rbacv1.PolicyRule) {
	c.T.Helper()
	for line := range bytes.Lines(lab.Must(os.ReadFile(c.AuditLog))) {
		var e auditv1.Event
		if !bytes.Contains(line, []byte(`"username":"system:serviceaccount:blindspot:`+account+`"`)) || json.Unmarshal(line, &e) != nil {
			continue
		}
		ref := cmp.Or(e.ObjectRef, &auditv1.ObjectReference{})
		ownState := ref.Resource == "configmaps" && ref.Namespace == "blindspot" && strings.HasPrefix(ref.Name, lab.Release+"-state")
		if reads := slices.Contains([]string{"get", "list", "watch"}, e.Verb); e.Annotations["authorization.k8s.io/decision"] != "allow" || !reads && !ownState && !strings.HasSuffix(ref.Resource, "accessreviews") {
			c.T.Errorf("a refusal or a write: %s %s", e.Verb, e.RequestURI)
		}
		request := rbacv1.PolicyRule{Verbs: []string{e.Verb}, APIGroups: []string{ref.APIGroup}, Resources: []string{strings.TrimSuffix(ref.Resource+"/"+ref.Subresource, "/")}}
		if ref.Resource == "" {
			request = rbacv1.PolicyRule{Verbs: []string{e.Verb}, NonResourceURLs: []string{e.RequestURI}}
		}
		used = append(used, request)
	}
	return used
}

func grantedTo(c *lab.Cluster, account string) (rules []rbacv1.PolicyRule) {
	ctx, api := c.T.Context(), c.Admin.RbacV1()
	names := func(subjects []rbacv1.Subject) bool {
		return slices.Contains(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: lab.ChartNamespace, Name: account})
	}
	for _, binding := range lab.Must(api.ClusterRoleBindings().List(ctx, metav1.ListOptions{})).Items {
		if names(binding.Subjects) {
			rules = append(rules, lab.Must(api.ClusterRoles().Get(ctx, binding.RoleRef.Name, metav1.GetOptions{})).Rules...)
		}
	}
	for _, binding := range lab.Must(api.RoleBindings("").List(ctx, metav1.ListOptions{})).Items {
		if names(binding.Subjects) {
			rules = append(rules, lab.Must(api.Roles(binding.Namespace).Get(ctx, binding.RoleRef.Name, metav1.GetOptions{})).Rules...)
		}
	}
	return rules
}
