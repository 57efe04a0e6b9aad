package lab

import (
	"io"
	"net/http"
)

// MetadataURL is the mock that stands in for the cloud's metadata service.
const MetadataURL = "http://" + CloudIP + ":8080"

// ServeMetadata starts a mock of GCP's service.
func (l *Lab) ServeMetadata() {
	l.Control.Serve(CloudIP+":8080", nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Metadata-Flavor", "Google")
		if r.Header.Get("Metadata-Flavor") != "Google" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, "4520031799277581759")
	}))
}

// MetadataFlags returns the flags that probe the mock.
func MetadataFlags() []string {
	return []string{"--collector.metadata", "--metadata.provider=gcp", "--metadata.endpoint=" + MetadataURL, "--metadata.startup-grace=0s"}
}
