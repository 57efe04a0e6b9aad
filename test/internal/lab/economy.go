package lab

import "testing"

// Tests start dozens of control planes, and read their metrics twice a second.
// These settings spare them CPU. The benchmarks and the demo run without.

// economicalEnvironment trades memory for fewer garbage collections.
func economicalEnvironment() []string {
	if !testing.Testing() {
		return nil
	}
	return []string{"GOGC=300"}
}

// economicalFlags leave out the API server's largest histograms, none of which the exporter reads.
func economicalFlags() []string {
	if !testing.Testing() {
		return nil
	}
	return []string{"--disabled-metrics=" +
		"apiserver_request_duration_seconds,apiserver_request_sli_duration_seconds,apiserver_request_slo_duration_seconds," +
		"apiserver_request_body_size_bytes,apiserver_response_sizes,apiserver_watch_events_sizes," +
		"apiserver_watch_cache_read_wait_seconds,apiserver_watch_list_duration_seconds,etcd_request_duration_seconds"}
}
