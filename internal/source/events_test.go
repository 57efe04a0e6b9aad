package source_test

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/sourcetest"
)

func TestAnEventSpeaksOnlyForAnObjectOfItsOwnNamespace(t *testing.T) {
	now := time.Now()
	about := func(apiVersion, kind, namespace, name string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, namespace: %q, name: %s}", apiVersion, kind, namespace, name)
	}
	for name, test := range map[string]struct {
		about        string
		later        time.Duration
		noRights, ok bool
	}{
		"a pod":                       {about: about("v1", "Pod", "shop", "web"), ok: true},
		"a workload":                  {about: about("apps/v1", "Deployment", "shop", "web"), ok: true},
		"another kind":                {about: about("v1", "ConfigMap", "shop", "web"), ok: true},
		"what cannot be looked up":    {about: about("v1", "ConfigMap", "shop", "ghost"), noRights: true, ok: true},
		"a clock that is a bit ahead": {about: about("v1", "Pod", "shop", "web"), later: 10 * time.Second, ok: true},
		"the future":                  {about: about("v1", "Pod", "shop", "web"), later: time.Hour},
		"another namespace":           {about: about("v1", "Pod", "bank", "web")},
		"a node":                      {about: about("v1", "Node", "", "web")},
		"no such pod":                 {about: about("v1", "Pod", "shop", "ghost")},
		"no such workload":            {about: about("apps/v1", "Deployment", "shop", "ghost")},
		"no such object":              {about: about("v1", "ConfigMap", "shop", "ghost")},
		"no such kind":                {about: about("example.com/v1", "Ghost", "shop", "web")},
	} {
		cluster := sourcetest.New(t, "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: web}}",
			"{apiVersion: v1, kind: Pod, metadata: {namespace: bank, name: web}}",
			"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: web}}",
			"{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}}",
			fmt.Sprintf("{apiVersion: v1, kind: Event, metadata: {namespace: shop, name: e}, type: Warning, message: broken, lastTimestamp: %q, involvedObject: %s}",
				now.Add(test.later).Format(time.RFC3339), test.about))
		cluster.Resources = map[schema.GroupVersion][]metav1.APIResource{{Version: "v1"}: {{Name: "configmaps", Kind: "ConfigMap", Namespaced: true}}}
		cluster.OnCan = func(facts.Access) (bool, error) { return !test.noRights, nil }
		if got := cluster.Source.WatchEvents("broken").Observe(t.Context(), now).Value; (len(got) == 1) != test.ok {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
