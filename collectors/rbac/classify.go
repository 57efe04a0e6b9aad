package rbac

import (
	"net/http"

	"github.com/blindspotexporter/blindspot-exporter/internal/source/audit"
)

// class says who refused a request.
type class string

const authorization class = "authorization"

// classify returns the request that an event refused, if RBAC has to do with it.
func classify(e audit.Event) (request, bool) {
	r := request{subject: e.User, class: authorization, access: e.Access}
	r.access.Name = ""
	return r, e.Decision == "forbid" || e.Decision == "" && e.Code == http.StatusForbidden
}
