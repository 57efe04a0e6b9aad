package facts

// Access is a request as an authorizer sees it. Path is set instead of Resource for a URL.
type Access struct {
	Verb, Group, Resource, Subresource, Namespace, Name, Path string
}

// Usage is the requests that the audit log shows one user to have been allowed.
type Usage struct {
	Groups   []string
	Requests map[Access]struct{}
}
