package lab

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"
)

// Soak repeats a cycle of changes for as long as SOAK says, and at least nine times.
// It fails if what one of the exporters holds has grown. They need --web.enable-pprof.
func (l *Lab) Soak(exporters map[string]*Exporter, cycle func(number int)) {
	l.T.Helper()
	const leastCycles = 9
	type gauge struct{ exporter, name string }
	samples, cycles := map[gauge][]float64{}, 0
	for end := time.Now().Add(Must(time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "45s")))); time.Now().Before(end) || cycles < leastCycles; cycles++ {
		cycle(cycles)
		for exporter, e := range exporters {
			for name, value := range e.holdings() {
				samples[gauge{exporter, name}] = append(samples[gauge{exporter, name}], value)
			}
		}
	}
	// Scrapes keep one or two compressors of 1.2 MB in a pool, and the heap's goal is twice what is live.
	slack := map[string]float64{"go_memstats_next_gc_bytes": 3 << 20, "go_goroutines": 8, "process_open_fds": 4, "series": 25}
	for g, values := range samples {
		// The first third is the warm-up. A round that is under way only adds to a sample, while a leak raises the least too.
		middle, last := slices.Min(values[cycles/3:2*cycles/3]), slices.Min(values[2*cycles/3:])
		l.T.Logf("%s: %s over %d cycles: %.0f, then %.0f", g.exporter, g.name, cycles, middle, last)
		if middle == 0 || last > middle+slack[g.name] {
			l.T.Errorf("%s: %s grows", g.exporter, g.name)
		}
	}
}

func (e *Exporter) holdings() map[string]float64 {
	for range 2 { // two collections empty the pools, so that the next goal is twice what is live
		e.Get("/debug/pprof/heap?gc=1")
	}
	_, scrape := e.Get("/metrics")
	// A new namespace may have a few refusals of its own, whose series last two days and have a cap.
	series := strings.Count(scrape, "\nblindspot_")
	for _, perRefusal := range []string{"denials_total", "denials_per_second", "denial_last_seen_timestamp_seconds"} {
		series -= strings.Count(scrape, "\nblindspot_rbac_"+perRefusal)
	}
	values := map[string]float64{"series": float64(series)}
	for _, name := range []string{"go_memstats_next_gc_bytes", "go_goroutines", "process_open_fds"} {
		values[name], _ = e.Metric(name)
	}
	return values
}
