package apiserver

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

func attributes(a facts.Access) (*authorizationv1.ResourceAttributes, *authorizationv1.NonResourceAttributes) {
	if a.Resource == "" {
		return nil, &authorizationv1.NonResourceAttributes{Verb: a.Verb, Path: a.Path}
	}
	return &authorizationv1.ResourceAttributes{Verb: a.Verb, Group: a.Group, Resource: a.Resource, Subresource: a.Subresource, Namespace: a.Namespace, Name: a.Name}, nil
}

// Can reports whether the exporter itself has a right.
func (c *Client) Can(ctx context.Context, access facts.Access) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{TypeMeta: reviewType("SelfSubjectAccessReview")}
	review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = attributes(access)
	err := c.review(ctx, "selfsubjectaccessreviews", "", review)
	return review.Status.Allowed, err
}

// Allowed reports whether another user has a right.
func (c *Client) Allowed(ctx context.Context, user string, groups []string, access facts.Access) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{TypeMeta: reviewType("SubjectAccessReview")}
	review.Spec.User, review.Spec.Groups = user, groups
	review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = attributes(access)
	if namespace := c.options.Namespace; namespace != "" && namespace == access.Namespace {
		return c.allowedIn(ctx, namespace, review.Spec)
	}
	err := c.guarded(ctx, facts.Access{Verb: "create", Group: authorizationv1.GroupName, Resource: "subjectaccessreviews"}, func() error {
		return c.review(ctx, "subjectaccessreviews", "", review)
	})
	return review.Status.Allowed, err
}

// allowedIn takes the kind of review that the role admin may create.
func (c *Client) allowedIn(ctx context.Context, namespace string, spec authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	review := &authorizationv1.LocalSubjectAccessReview{TypeMeta: reviewType("LocalSubjectAccessReview"), Spec: spec}
	right := facts.Access{Verb: "create", Group: authorizationv1.GroupName, Resource: "localsubjectaccessreviews", Namespace: namespace}
	err := c.guarded(ctx, right, func() error { return c.review(ctx, right.Resource, namespace, review) })
	return review.Status.Allowed, err
}

func reviewType(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: kind}
}

func (c *Client) review(ctx context.Context, resource, namespace string, review runtime.Object) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	collection := facts.V1(authorizationv1.GroupName, resource)
	collection.Namespace = namespace
	err = conn.api.Post().AbsPath(collection.Path()).SetHeader("Content-Type", runtime.ContentTypeJSON).
		Body(body).Timeout(pingTimeout).Do(ctx).Into(review)
	if err != nil {
		return conn.explain(err, strings.TrimPrefix(resource, "local"), "create "+resource+".authorization.k8s.io")
	}
	return nil
}

// refusals remembers which rights the exporter was refused.
type refusals struct {
	mu     sync.Mutex
	rights map[facts.Access]refusal
}

type refusal struct {
	err     error
	checked time.Time
}

// guarded makes a request that the exporter may have no right to. After one
// refusal it asks by access review, once an interval, until the right is granted.
func (c *Client) guarded(ctx context.Context, right facts.Access, request func() error) error {
	r := &c.refusals
	r.mu.Lock()
	known, refused := r.rights[right]
	r.mu.Unlock()
	if refused && time.Since(known.checked) < c.options.Interval/2 {
		return known.err
	}
	err := known.err
	if refused {
		allowed, _ := c.Can(ctx, right)
		refused = !allowed
	}
	if !refused {
		err = request()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if finding.IsGap(err, finding.Forbidden) {
		r.rights[right] = refusal{err: err, checked: time.Now()}
	} else {
		delete(r.rights, right)
	}
	return err
}
