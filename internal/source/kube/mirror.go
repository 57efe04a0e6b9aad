package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
)

const (
	defaultPage = 250
	// A watch is renewed after one to two periods, which is also when rights are checked again.
	watchPeriod  = 5 * time.Minute
	firstBackoff = 250 * time.Millisecond
)

// mirror lists once, then watches, and lists again only if the server has forgotten the version.
func (w *Watch[T]) mirror(ctx context.Context) {
	version, backoff, interval := "", firstBackoff, w.cluster.options.Interval
	for ctx.Err() == nil {
		conn, err := w.cluster.connect()
		if err != nil { // Read has seen it succeed
			return
		}
		started, verb := time.Now(), "watch"
		if version == "" {
			verb = "list"
			if version, err = w.list(ctx, conn); err == nil {
				continue
			}
		} else {
			version, err = w.follow(ctx, conn, version)
		}
		if time.Since(started) > interval {
			backoff = firstBackoff
		}
		switch {
		case err == nil:
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			version = ""
			w.setGap(&finding.Gap{Source: w.resource.Resource, Cause: finding.Failed, Fix: fmt.Sprintf(
				"The API server has forgotten the changes to %s, which are being listed again. If this lasts, it lists too slowly for etcd's compaction.", w.resource.Resource)})
		case apierrors.IsNotFound(err) && w.resource.Optional:
			w.replace(map[string]T{}, nil)
			version = ""
			w.awaitResource(ctx)
		case apierrors.IsForbidden(err):
			version = ""
			w.awaitRight(ctx, conn, verb, err)
		default:
			w.setGap(conn.explain(err, w.resource.Resource, w.resource.need()))
		}
		parallel.Sleep(ctx, wait.Jitter(backoff, 0.5))
		backoff = max(firstBackoff, min(2*backoff, interval/2))
	}
}

// awaitRight waits by access review, so that the exporter does not loop on 403 itself.
func (w *Watch[T]) awaitRight(ctx context.Context, conn *connection, verb string, refusal error) {
	right := Access{Verb: verb, Group: w.resource.Group, Resource: w.resource.Resource, Namespace: w.resource.Namespace}
	gap := conn.explain(refusal, w.resource.Resource, w.resource.need())
	if verb == "list" {
		w.replace(nil, gap)
	}
	for parallel.Sleep(ctx, w.cluster.options.Interval) {
		switch allowed, err := w.cluster.Can(ctx, right); {
		case allowed:
			return
		case err == nil: // kept for ever, a renewed certificate's old copy would expire and page
			w.replace(nil, gap)
		default:
			w.setGap(gap)
		}
	}
}

// awaitResource waits by discovery, which is cheaper for the server than a LIST.
func (w *Watch[T]) awaitResource(ctx context.Context) {
	for parallel.Sleep(ctx, 10*w.cluster.options.Interval) {
		resources, _ := w.cluster.Discover(ctx, w.resource.GroupVersion())
		if slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == w.resource.Resource }) {
			return
		}
	}
}

func (w *Watch[T]) request(conn *connection) *rest.Request {
	request := conn.api.Get().AbsPath(w.resource.path())
	if w.resource.Fields != "" {
		request.Param("fieldSelector", w.resource.Fields)
	}
	if w.resource.Labels != "" {
		request.Param("labelSelector", w.resource.Labels)
	}
	return request
}

func (w *Watch[T]) list(ctx context.Context, conn *connection) (version string, err error) {
	items := map[string]T{}
	for next := ""; ; {
		request := w.request(conn).Param("limit", strconv.Itoa(cmp.Or(w.resource.Page, defaultPage))).Timeout(requestTimeout)
		if next != "" {
			request.Param("continue", next)
		}
		page, err := request.Do(ctx).Get()
		if err != nil {
			return "", err
		}
		listMeta, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(object runtime.Object) error {
			if item, keep := w.project(object); keep {
				items[keyOf(object)] = item
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		next = listMeta.GetContinue()
		if next == "" {
			w.replace(items, nil)
			return listMeta.GetResourceVersion(), nil
		}
	}
}

// follow applies changes until the watch ends, and returns the version to go on from.
func (w *Watch[T]) follow(ctx context.Context, conn *connection, version string) (string, error) {
	period := wait.Jitter(watchPeriod, 1)
	ctx, cancel := context.WithTimeout(ctx, period+requestTimeout)
	defer cancel()
	stream, err := w.request(conn).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", version).Param("timeoutSeconds", strconv.Itoa(int(period.Seconds()))).Watch(ctx)
	if err != nil {
		return version, err
	}
	defer stream.Stop()
	w.setGap(nil)
	for event := range stream.ResultChan() {
		if event.Type == watch.Error {
			return version, apierrors.FromObject(event.Object)
		}
		if object, ok := event.Object.(metav1.Object); ok {
			version = object.GetResourceVersion()
		}
		if event.Type != watch.Bookmark {
			w.update(event.Object, event.Type != watch.Deleted)
		}
	}
	return version, nil
}

func keyOf(object runtime.Object) string {
	if o, ok := object.(metav1.Object); ok {
		return o.GetNamespace() + "/" + o.GetName()
	}
	return ""
}
