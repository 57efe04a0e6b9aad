package metric

import (
	"bufio"
	"bytes"
	"math"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// FuzzWriteText has Prometheus's own parser read back whatever is written.
func FuzzWriteText(f *testing.F) {
	f.Add("a\"} 1\nforged{b=\"\\", 1.7e9)
	f.Add("\xff", -0.5)
	f.Fuzz(func(t *testing.T, label string, value float64) {
		samples := Samples{}
		samples.Add("a_total", value, label, "")
		families := []Family{{Name: "a_total", Help: `A \ "b".`, Labels: []string{"b", "c"}, Counter: true}, {Name: "empty"}}
		samples.Limit(families, 1)
		var written bytes.Buffer
		w := bufio.NewWriter(&written)
		WriteText(w, families, samples)
		_ = w.Flush()
		parser := expfmt.NewTextParser(model.LegacyValidation)
		read, err := parser.TextToMetricFamilies(&written)
		if err != nil || len(read) != 1 {
			t.Fatalf("got %v, %v", read, err)
		}
		got := read["a_total"].GetMetric()[0]
		if got.GetLabel()[0].GetValue() != text.Line(label) || got.GetCounter().GetValue() != value && !math.IsNaN(value) {
			t.Errorf("got %v", got)
		}
	})
}
