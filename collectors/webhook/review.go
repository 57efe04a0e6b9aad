package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
)

// maxReview is far more than any answer about an empty object.
const maxReview = 1 << 20

// review is the outcome of a dry-run AdmissionReview.
type review struct {
	// fault is a cause, "timeout", or empty. detail never quotes the answer.
	fault, detail string
	// inconclusive says that the hook disliked the made-up object or the caller.
	inconclusive bool
	duration     time.Duration
}

func (r *review) answered() bool { return r != nil && r.fault == "" && !r.inconclusive }

// sendReview calls the hook as the API server would, verifying its certificate first.
func sendReview(ctx context.Context, hook facts.Hook, target facts.TLSTarget, sent *admissionv1.AdmissionReview) review {
	ctx, cancel := context.WithTimeout(ctx, hook.Timeout)
	defer cancel()
	address := &url.URL{Scheme: "https", Host: fmt.Sprintf("%s:%d", target.ServerName, hook.Target.Port), Path: hook.Path}
	if parsed, err := url.Parse(hook.Target.URL); err == nil && parsed.Host != "" {
		address = parsed
	}
	address.RawQuery = "timeout=" + hook.Timeout.String()
	body, _ := json.Marshal(sent)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return review{inconclusive: true}
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {probeName}}

	started := time.Now()
	response, err := transport(target, &tls.Config{RootCAs: pki.Roots(pki.ParsePEM(hook.CABundle).Certs)}).RoundTrip(request)
	var answer []byte
	if err == nil {
		defer response.Body.Close()
		answer, err = io.ReadAll(io.LimitReader(response.Body, maxReview+1))
	}
	result := review{inconclusive: true} // it hung up: a panic over the object, or a wish for a client certificate
	if err == nil {
		result = judgeAnswer(hook, sent, response.StatusCode, response.Header.Get("Content-Type"), answer)
	} else if ctx.Err() != nil {
		result = review{fault: finding.CauseTimeout}
	}
	result.duration = time.Since(started)
	return result
}

// judgeAnswer applies the API server's demands on an answer. A denial is a good answer.
func judgeAnswer(hook facts.Hook, sent *admissionv1.AdmissionReview, status int, contentType string, body []byte) review {
	bad := func(detail string) review { return review{fault: "bad_response", detail: detail} }
	switch {
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		return review{fault: "path_not_found", detail: fmt.Sprintf("status %d", status)}
	case status >= http.StatusBadRequest:
		return review{inconclusive: true}
	case status >= http.StatusMultipleChoices:
		return review{fault: "redirect", detail: fmt.Sprintf("a redirect (status %d)", status)}
	case len(body) > maxReview:
		return review{fault: "too_large", detail: fmt.Sprintf("more than %d MiB", maxReview>>20)}
	case len(bytes.TrimSpace(body)) == 0:
		return review{inconclusive: true} // how many handlers leave on an error
	}
	var got admissionv1.AdmissionReview
	if json.Unmarshal(body, &got) != nil {
		if mediaType, _, _ := mime.ParseMediaType(contentType); strings.HasSuffix(mediaType, "yaml") || strings.HasSuffix(mediaType, "protobuf") {
			return review{inconclusive: true}
		}
		return bad("something that is not an AdmissionReview in JSON")
	}
	answer, strict := got.Response, sent.APIVersion == admissionv1.SchemeGroupVersion.String()
	switch {
	case answer == nil:
		return bad("a review without a response")
	case !strict:
		return review{}
	case !answer.Allowed && answer.UID == "":
		return review{inconclusive: true} // it could not decode the object
	case got.TypeMeta != sent.TypeMeta:
		return bad("a review without apiVersion " + sent.APIVersion + " and kind AdmissionReview")
	case answer.UID != sent.Request.UID:
		return bad("a response that does not repeat the request's uid")
	case hook.Kind == facts.Validating && (len(answer.Patch) > 0 || answer.PatchType != nil):
		return bad("a patch, which a validating webhook may not send")
	case (len(answer.Patch) > 0) != (answer.PatchType != nil):
		return bad("only one of patch and patchType")
	}
	return review{}
}
