package finding

import "strings"

// Source is something that evidence is read from.
type Source struct {
	// Name is a resource, such as "secrets", or another kind of source, such as "audit".
	Name string `json:"name"`
	// Scope narrows it to a namespace, a file or folder, or an address.
	Scope string `json:"scope,omitempty"`
	// viaAPIServer sources are lost whenever the API server is.
	viaAPIServer bool
}

// InCluster returns a source that is read through the API server.
func InCluster(name, scope string) Source {
	return Source{Name: name, Scope: scope, viaAPIServer: true}
}

// AuditLog returns the source of audit events, whichever way they arrive.
func AuditLog() Source { return Source{Name: "audit"} }

// Takes reports whether losing s loses the other too.
func (s Source) Takes(other Source) bool {
	if s.Name != other.Name {
		return s.Name == APIServer && other.viaAPIServer
	}
	inFolder := strings.HasPrefix(other.Scope, strings.TrimSuffix(s.Scope, "/")+"/")
	return s.Scope == "" || other.Scope == "" || s.Scope == other.Scope || inFolder
}
