package facts

import "k8s.io/apimachinery/pkg/runtime/schema"

// Resource says what to watch.
type Resource struct {
	schema.GroupVersionResource
	// Namespace is empty for all namespaces.
	Namespace      string
	Fields, Labels string
	// Page is the size of a LIST page, for resources with large objects.
	Page int
	// Costly says that what is kept of an object may take hashing or verifying.
	Costly bool
	// Optional resources read as empty where the cluster does not serve them.
	Optional bool
}

// Path is the URL path of the collection.
func (r Resource) Path() string {
	path := "/apis/" + r.Group + "/" + r.Version
	if r.Group == "" {
		path = "/api/" + r.Version
	}
	if r.Namespace != "" {
		path += "/namespaces/" + r.Namespace
	}
	return path + "/" + r.Resource
}

// Core returns a resource of the core group, in all namespaces.
func Core(resource string) Resource { return V1("", resource) }

// V1 returns version v1 of a resource, in all namespaces.
func V1(group, resource string) Resource {
	return Resource{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}}
}
