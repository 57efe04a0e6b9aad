package apimetrics

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
)

const scraped = `# HELP process_start_time_seconds Start.
process_start_time_seconds 1.7e+09
apiserver_admission_webhook_request_total{code="200",name="h",operation="CREATE",rejected="false",type="admit"} 5
apiserver_admission_webhook_request_total{code="400",name="h",operation="CREATE",rejected="false",type="admit"} 2
apiserver_admission_webhook_request_total{code="400",name="h",operation="CREATE",rejected="true",type="admit"} 4
apiserver_admission_webhook_rejection_count{error_type="no_error",name="h",type="admit"} 1
apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error",name="h",type="admit"} 3
apiserver_admission_webhook_rejection_count{error_type="no_error",name="h",rejection_code="429",type="admit"} 8
apiserver_admission_webhook_admission_duration_seconds_bucket{name="h",type="admit",le="2.5"} 11
apiserver_admission_match_condition_evaluation_errors_total{kind="webhook",name="h",type="admit"} 12
apiserver_validating_admission_policy_check_total{enforcement_action="deny",policy="p"} 13
apiserver_validating_admission_policy_check_total{enforcement_action="warn",policy="p"} 14
apiserver_request_total{this is never parsed
authorization_attempts_total{result="allowed"} 70
authorization_attempts_total{result="no-opinion"} 9
`

func TestParseSample(t *testing.T) {
	sample, err := Parse(strings.NewReader(scraped))
	hook := func(m facts.Measure) facts.Counter { return facts.Counter{Measure: m, Kind: facts.Mutating, Name: "h"} }
	want := map[facts.Counter]float64{
		hook(facts.Answered): 14, hook(facts.FailedOpen): 2, hook(facts.FailedClosed): 3, hook(facts.Denied): 1, hook(facts.Deferred): 8,
		{Measure: facts.CallsWithin, Kind: facts.Mutating, Name: "h", Bound: 2.5}: 11,
		{Measure: facts.ConditionErrors, Name: "h"}:                               12,
		{Measure: facts.Denied, Kind: facts.ValidatingPolicy, Name: "p"}:          13,
		{Measure: facts.Refusals}:                                                 9,
	}
	if err != nil || sample.Process != 1.7e9 || !maps.Equal(sample.Counters, want) {
		t.Errorf("got %+v, %v", sample, err)
	}
}

func FuzzParseSample(f *testing.F) {
	f.Add(scraped)
	f.Fuzz(func(t *testing.T, scrape string) {
		if sample, err := Parse(strings.NewReader(scrape)); err == nil && sample.Process == 0 {
			t.Error("a sample without a process was accepted")
		}
	})
}

func TestIncreases(t *testing.T) {
	for name, test := range map[string]struct {
		samples [][3]float64 // second, process, value
		want    string
	}{
		"one server":                 {[][3]float64{{1, 1, 50}, {2, 1, 53}}, "[3]"},
		"restart":                    {[][3]float64{{1, 1, 50}, {2, 2, 70}, {3, 2, 71}}, "[1]"},
		"two replicas":               {[][3]float64{{1, 1, 50}, {2, 2, 0}, {3, 1, 50}, {4, 2, 2}}, "[0 2]"},
		"replicas with one start":    {[][3]float64{{1, 1, 50}, {2, 1, 0}, {3, 1, 50}}, "[]"},
		"replica not seen for a day": {[][3]float64{{1, 1, 0}, {86400, 1, 50}}, "[]"},
		"one dip":                    {[][3]float64{{1, 1, 50}, {2, 1, 0}, {3, 1, 1}, {4, 1, 2}, {5, 1, 9}}, "[7]"},
		"a second dip takes longer":  {[][3]float64{{1, 1, 50}, {2, 1, 0}, {3, 1, 50}, {4, 1, 0}, {5, 1, 0}, {6, 1, 0}, {7, 1, 50}}, "[]"},
	} {
		baselines, got := Increases{MaxAge: time.Minute}, []float64{}
		for _, s := range test.samples {
			if increase, ok := baselines.Add(facts.Sample{At: time.Unix(int64(s[0]), 0), Process: s[1], Counters: map[facts.Counter]float64{{}: s[2]}}); ok {
				got = append(got, increase.Counters[facts.Counter{}])
			}
		}
		if fmt.Sprint(got) != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}
