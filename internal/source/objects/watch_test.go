package objects

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// slowStore takes a minute over each list.
type slowStore struct{}

func (slowStore) Mirror(_ context.Context, _ facts.Resource, sink Sink) {
	time.AfterFunc(time.Minute, func() {
		_ = sink.Replace(func(add func(runtime.Object)) error {
			add(&corev1.Namespace{})
			return nil
		})
	})
}

func TestSlowListDelaysItsReadersOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		namespaces, started := NewCache(t.Context(), slowStore{}, Options{Patience: 10 * time.Second}).Namespaces, time.Now()
		for range 2 {
			if got := namespaces.Observe(t.Context()); got.Known() || !got.Has(finding.TimedOut) || time.Since(started) != 10*time.Second {
				t.Errorf("after %s: %+v", time.Since(started), got)
			}
		}
		time.Sleep(time.Minute)
		if got := namespaces.Observe(t.Context()); !got.Fresh() || len(got.Value) != 1 {
			t.Errorf("got %+v", got)
		}
	})
}
