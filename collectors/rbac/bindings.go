package rbac

import (
	"cmp"
	"slices"
	"sort"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

// bindingList is sorted by namespace, so ClusterRoleBindings come first.
type bindingList []*facts.Binding

// subjectKey is a subject without what RBAC ignores.
type subjectKey struct{ kind, namespace, name string }

// bindingIndex finds bindings by those whom they name.
type bindingIndex struct {
	bySubject map[subjectKey]bindingList
	// byAccountName and byAccountNamespace are for service accounts.
	byAccountName, byAccountNamespace map[string]bindingList
}

func indexBindings(bindings []facts.Binding) bindingIndex {
	sorted := make(bindingList, len(bindings))
	for i := range bindings {
		sorted[i] = &bindings[i]
	}
	slices.SortStableFunc(sorted, func(a, b *facts.Binding) int { return cmp.Compare(a.Namespace, b.Namespace) })
	index := bindingIndex{map[subjectKey]bindingList{}, map[string]bindingList{}, map[string]bindingList{}}
	for _, b := range sorted {
		for _, s := range b.Subjects {
			key := subjectKey{kind: s.Kind, name: s.Name}
			if s.Kind == rbacv1.ServiceAccountKind {
				key.namespace = s.Namespace
				index.byAccountName[s.Name] = index.byAccountName[s.Name].with(b)
				index.byAccountNamespace[s.Namespace] = index.byAccountNamespace[s.Namespace].with(b)
			}
			index.bySubject[key] = index.bySubject[key].with(b)
		}
	}
	return index
}

// with adds a binding once, however often it names a subject.
func (list bindingList) with(b *facts.Binding) bindingList {
	if len(list) > 0 && list[len(list)-1] == b {
		return list
	}
	return append(list, b)
}

// around returns the bindings before a namespace's own, those, and the ones after.
func (list bindingList) around(namespace string) (before, own, after bindingList) {
	from := sort.Search(len(list), func(i int) bool { return list[i].Namespace >= namespace })
	to := sort.Search(len(list), func(i int) bool { return list[i].Namespace > namespace })
	return list[:from], list[from:to], list[to:]
}

// anyReaching reports whether f holds of a binding that applies in a namespace.
func (list bindingList) anyReaching(namespace string, f func(*facts.Binding) bool) bool {
	_, clusterWide, namespaced := list.around("")
	_, own, _ := namespaced.around(namespace)
	return slices.ContainsFunc(clusterWide, f) || slices.ContainsFunc(own, f)
}

// nearest returns a bounded sample to explain a refusal in a namespace by, which for most subjects is all.
// Otherwise every refused member of a group would cost as much as the group has bindings.
func (list bindingList) nearest(namespace string) bindingList {
	const ofEachScope = 32
	if len(list) <= ofEachScope {
		return list
	}
	first := func(part bindingList) bindingList { return part[:min(len(part), ofEachScope)] }
	_, clusterWide, namespaced := list.around("")
	before, own, after := namespaced.around(namespace)
	return slices.Concat(first(clusterWide), first(own), first(slices.Concat(first(before), first(after))))
}

// ownLists returns the bindings that were made for this user. Those for everyone are no near miss.
func (index bindingIndex) ownLists(user string, groups []string) []bindingList {
	lists := []bindingList{index.bySubject[subjectKey{kind: rbacv1.UserKind, name: user}]}
	if namespace, name, ok := facts.ServiceAccount(user); ok {
		lists = append(lists, index.bySubject[subjectKey{rbacv1.ServiceAccountKind, namespace, name}])
	}
	for _, group := range groupsOf(user, groups) {
		if group != "system:authenticated" && group != "system:serviceaccounts" {
			lists = append(lists, index.ofGroup(group))
		}
	}
	return lists
}

func (index bindingIndex) ofGroup(group string) bindingList {
	return index.bySubject[subjectKey{kind: rbacv1.GroupKind, name: group}]
}

// boundTo returns all of a user's own bindings.
func (index bindingIndex) boundTo(user string, groups []string) (bound []facts.Binding) {
	for _, b := range slices.Concat(index.ownLists(user, groups)...) {
		bound = append(bound, *b)
	}
	return bound
}

// boundNear returns those of them that are nearest to a namespace, and whether that is all.
func (index bindingIndex) boundNear(user string, groups []string, namespace string) (bound []facts.Binding, all bool) {
	total := 0
	for _, list := range index.ownLists(user, groups) {
		total += len(list)
		for _, b := range list.nearest(namespace) {
			bound = append(bound, *b)
		}
	}
	return bound, len(bound) == total
}
