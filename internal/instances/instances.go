// Package instances gathers the findings of the DaemonSets' pods, so that a cluster has one page.
package instances

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/objects"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	// Path is where an instance answers another, on its health address.
	Path = "/api/v1/instance"
	// mostListed is how many findings of each list one instance tells.
	mostListed           = 200
	largestAnswer        = 4 << 20
	concurrency, timeout = 64, 3 * time.Second
)

// Token returns the secret that the instances share. It is read each time, so that it can be replaced.
type Token func() (string, error)

// Handler answers whoever has the token.
func Handler(summary func() finding.Summary, token Token) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		want, err := token()
		if err != nil || want == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+want)) != 1 {
			http.Error(w, "This is for instances that have the same token.", http.StatusUnauthorized)
			return
		}
		s := summary()
		for _, list := range []*[]finding.Finding{&s.Findings, &s.Silenced, &s.Ended} {
			*list = (*list)[:min(len(*list), mostListed)]
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s) // the client has gone
	}
}

type instance struct{ pod, node, address string }

func project(o *corev1.Pod) (instance, bool) {
	found := instance{pod: o.Name, node: o.Spec.NodeName}
	for _, container := range o.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == "health" && o.Status.PodIP != "" {
				found.address = net.JoinHostPort(o.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	return found, o.DeletionTimestamp == nil
}

// Gatherer asks the other instances on its own clock, so that showing the page does no I/O.
type Gatherer struct {
	pods   *objects.Watch[instance]
	token  Token
	client *http.Client
	latest atomic.Pointer[gathered]

	mu     sync.Mutex
	merged merged
}

// merged is the last result of AddTo, with what it was made of.
type merged struct {
	own    *finding.Summary
	others *gathered
	all    finding.Summary
}

// New returns a gatherer for the pods of a namespace that a label selector picks.
func New(cache *objects.Cache, namespace, selector string, token Token) *Gatherer {
	pods := facts.Core("pods")
	pods.Namespace, pods.Labels = namespace, selector
	g := &Gatherer{pods: objects.NewWatch(cache, pods, project), token: token, client: &http.Client{
		// Open connections to thousands of pods would cost more than new ones do.
		Transport: &http.Transport{DisableKeepAlives: true}, Timeout: timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	g.latest.Store(newGathered())
	return g
}

// Run asks at intervals until the context ends.
func (g *Gatherer) Run(ctx context.Context, interval time.Duration) {
	for again := true; again; again = parallel.Sleep(ctx, interval) {
		g.gather(ctx)
	}
}

func (g *Gatherer) gather(ctx context.Context) {
	pods, next := g.pods.Observe(ctx), newGathered()
	for _, gap := range pods.Readings[0].Gaps {
		gap.Source, gap.Fix = "instances", "The DaemonSets' findings are not shown. "+gap.Fix
		next.addGap(finding.Unchecked{Collector: "exporter", Gap: gap})
	}
	token, tokenErr := g.token()
	var mu sync.Mutex
	parallel.Map(concurrency, pods.Value, func(i instance) bool {
		summary, err := finding.Summary{}, tokenErr
		if err == nil {
			summary, err = g.ask(ctx, i, token)
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			next.status.Unanswered = append(next.status.Unanswered, finding.Unanswered{Pod: i.pod, Node: i.node, Error: text.Line(text.Shorten(err.Error(), 200))})
		} else {
			next.add(cmp.Or(i.node, i.pod), summary)
		}
		return err == nil
	})
	next.status.Asked = len(pods.Value)
	slices.SortFunc(next.status.Unanswered, func(a, b finding.Unanswered) int { return cmp.Compare(a.Pod, b.Pod) })
	next.keepUnanswered(g.latest.Load())
	next.finish()
	g.latest.Store(next)
}

func (g *Gatherer) ask(ctx context.Context, i instance, token string) (summary finding.Summary, err error) {
	if i.address == "" {
		return summary, errors.New("it has no address yet")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+i.address+Path, http.NoBody)
	if err != nil {
		return summary, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := g.client.Do(request)
	if err != nil {
		return summary, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return summary, fmt.Errorf("it answers status %d", response.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(response.Body, largestAnswer)).Decode(&summary) != nil {
		return summary, errors.New("its answer is cut short, or is no list of findings")
	}
	return summary, nil
}

// AddTo returns a summary with the other instances' findings beside its own. Callers share it, and must not modify it.
func (g *Gatherer) AddTo(own *finding.Summary) finding.Summary {
	g.mu.Lock()
	defer g.mu.Unlock()
	if others := g.latest.Load(); g.merged.own != own || g.merged.others != others {
		g.merged = merged{own, others, others.addTo(*own)}
	}
	return g.merged.all
}
