package rbac

import (
	"net/http"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

func TestDeletedNamespacesShareOneRequest(t *testing.T) {
	requests := map[request]bool{}
	for _, namespace := range []string{"a", "b"} {
		r, refused := newClassifier().classify(facts.AuditEvent{
			User: "system:serviceaccount:kube-system:replicaset-controller", Access: facts.Access{Verb: "create", Resource: "pods", Namespace: namespace},
			Code: http.StatusForbidden, Decision: "allow",
			Message: `pods "app-" is forbidden: unable to create new content in namespace ` + namespace + " because it is being terminated",
		})
		if !refused || r.class != other {
			t.Errorf("%s: got %+v, %t", namespace, r, refused)
		}
		requests[r] = true
	}
	if len(requests) != 1 {
		t.Errorf("got %v", requests)
	}
}
