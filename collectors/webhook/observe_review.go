package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/served"
)

// maxReview is far more than any answer about an empty object.
const maxReview = 1 << 20

// needsReview leaves out hooks that have side effects, cannot be dialled, or have failed another probe.
func needsReview(h *hookState) bool {
	safe := h.hook.Admission != nil && h.hook.Admission.DryRunSafe && !h.backend.IsAPIServer()
	reachable := h.probes.count(probe.answersDirectly) > 0
	return safe && reachable && !probeVerdict(h).Found()
}

// needsSecondReview reports whether a fault is worth confirming. A timeout or a flood is too costly to repeat.
func needsSecondReview(r review, hook facts.Hook) bool {
	costly := r.fault == finding.CauseTimeout || r.fault == finding.CauseTooLarge
	return !costly && (r.fault != "" || slow(r.duration, hook))
}

// sendReviews makes up a request that each hook is registered for, and sends it straight to a pod.
func (o *observer) sendReviews(ctx context.Context, budget budget, states []*hookState, discovery *discovery) {
	type job struct {
		state   *hookState
		request *admissionv1.AdmissionReview
	}
	var jobs []job
	for _, h := range states {
		if !needsReview(h) {
			continue
		}
		var request *admissionv1.AdmissionReview
		h.reviewSkipped = !budget.spend(ctx, func(ctx context.Context) {
			request = makeUpReview(h.hook, discovery.near(ctx, h.hook.Admission.Rules))
		})
		if request != nil {
			jobs = append(jobs, job{h, request})
		}
	}
	parallel.Map(o.config.Concurrency, jobs, func(j job) bool {
		var result review
		done := budget.spend(ctx, func(ctx context.Context) {
			if result = o.sendReview(ctx, j.state, j.request); needsSecondReview(result, j.state.hook) {
				result = o.sendReview(ctx, j.state, j.request)
			}
		})
		if j.state.reviewSkipped = !done; done {
			j.state.review = &result
		}
		return done
	})
}

// sendReview calls the hook as the API server would, verifying its certificate first.
func (o *observer) sendReview(ctx context.Context, h *hookState, sent *admissionv1.AdmissionReview) review {
	ctx, cancel := context.WithTimeout(ctx, h.hook.Timeout)
	defer cancel()
	body, _ := json.Marshal(sent) // plain data
	endpoint := h.probes.where(probe.answersDirectly)[0]
	request := served.Request{
		Target: facts.TLSTarget{Address: endpoint.Address(), ServerName: h.backend.ServerName},
		URL:    reviewURL(h), UserAgent: probeName, Body: body, Limit: maxReview + 1,
		Roots: pki.Roots(pki.ParsePEM(h.hook.CABundle).Certs),
	}
	started := time.Now()
	response, err := o.network.Post(ctx, request)
	var result review
	switch {
	case err == nil:
		result = judgeAnswer(h.hook, sent, response.Status, response.ContentType, response.Body)
	case ctx.Err() != nil:
		result.fault = finding.CauseTimeout
	default:
		result.inconclusive = true // it hung up: a panic over the object, or a wish for a client certificate
	}
	result.duration = time.Since(started)
	return result
}

func reviewURL(h *hookState) string {
	address := &url.URL{Scheme: "https", Host: fmt.Sprintf("%s:%d", h.backend.ServerName, h.backend.Port), Path: h.hook.Path}
	if parsed, err := url.Parse(h.backend.URL); err == nil && parsed.Host != "" {
		address = parsed
	}
	address.RawQuery = "timeout=" + h.hook.Timeout.String()
	return address.String()
}

// judgeAnswer applies the API server's demands on an answer. A denial is a good answer.
func judgeAnswer(hook facts.Hook, sent *admissionv1.AdmissionReview, status int, contentType string, body []byte) review {
	bad := func(detail string) review { return review{fault: finding.CauseBadResponse, detail: detail} }
	switch {
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		return review{fault: finding.CausePathNotFound, detail: fmt.Sprintf("status %d", status)}
	case status >= http.StatusBadRequest:
		return review{inconclusive: true}
	case status >= http.StatusMultipleChoices:
		return review{fault: finding.CauseRedirect, detail: fmt.Sprintf("a redirect (status %d)", status)}
	case len(body) > maxReview:
		return review{fault: finding.CauseTooLarge, detail: fmt.Sprintf("more than %d MiB", maxReview>>20)}
	case len(bytes.TrimSpace(body)) == 0:
		return review{inconclusive: true} // how many handlers leave on an error
	}
	var got admissionv1.AdmissionReview
	if json.Unmarshal(body, &got) != nil {
		mediaType, _, _ := mime.ParseMediaType(contentType)
		if strings.HasSuffix(mediaType, "yaml") || strings.HasSuffix(mediaType, "protobuf") {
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
