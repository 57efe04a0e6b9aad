package metadata

// provider is how one cloud's metadata service is asked a harmless question.
type provider struct {
	name string
	// endpoint is contacted only when --metadata.endpoint is not set.
	endpoint string
	path     string
	headers  map[string]string
	// replyHeader, if set, must come back with the same value.
	replyHeader string
}

func providers() []provider {
	return []provider{
		{name: "gcp", endpoint: "http://metadata.google.internal", path: "/computeMetadata/v1/instance/id",
			headers: map[string]string{"Metadata-Flavor": "Google"}, replyHeader: "Metadata-Flavor"},
	}
}
