package rbac

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

var (
	// A pod reaches the API server by its Service's name or address. Other servers have an /api/v1 too.
	loggedURL = regexp.MustCompile(`https://(?:kubernetes\.default[a-z.]*|[\d.]+|\[[\da-f:]+\])(?::6?443)?` +
		`(/(?:api/v1|apis/` + loggedName + `/v\d[a-z\d]*)(?:/[a-z0-9][\w.:@-]{0,99}){1,5}(?:\?[\w=&%.-]*)?)`)
	loggedMethod = regexp.MustCompile(`\b(?:GET|POST|PUT|PATCH|DELETE)\b`)
)

// readURL takes the request from a line that has only a 403 and a URL. Without a method, it guesses that it was a read.
func readURL(line string) (sighting, bool) {
	m := cloned(loggedURL.FindStringSubmatch(line))
	if m == nil || !loggedHint.MatchString(line) {
		return sighting{}, false
	}
	target, err := url.Parse(strings.TrimRight(m[1], ".:"))
	if err != nil {
		return sighting{}, false
	}
	request := &http.Request{Method: http.MethodGet, URL: target}
	method := loggedMethod.FindString(line)
	if method != "" {
		request.Method = method
	}
	// A selector could put any text in the name.
	query := target.Query()
	query.Del("fieldSelector")
	target.RawQuery = query.Encode()
	parser := apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := parser.NewRequestInfo(request)
	if err != nil || info.APIGroup == "" && !isCoreResource(info.Resource) {
		return sighting{}, false
	}
	return sighting{guessedVerb: method == "", access: facts.Access{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource,
		Namespace: info.Namespace, Name: info.Name,
	}}, true
}

func isCoreResource(resource string) bool {
	return slices.Contains([]string{
		"configmaps", "endpoints", "events", "limitranges", "namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes",
		"pods", "replicationcontrollers", "resourcequotas", "secrets", "serviceaccounts", "services",
	}, resource)
}
