package finding

// Reasons of the metadata collector.
const (
	MetadataUnreachable   Reason = "MetadataUnreachable"
	MetadataHopLimit      Reason = "MetadataHopLimit"
	MetadataWrongProvider Reason = "MetadataWrongProvider"
	MetadataExposed       Reason = "MetadataExposed"
	MetadataBadResponse   Reason = "MetadataBadResponse"
)

// Causes of metadata findings.
const (
	CauseDropped                 Cause = "dropped"
	CauseNoAnswer                Cause = "no_answer"
	CauseMetadataServerUnhealthy Cause = "metadata_server_unhealthy"
	CauseProxied                 Cause = "proxied"
	CauseHopLimit                Cause = "hop_limit"
	CauseWrongProvider           Cause = "wrong_provider"
	CauseAnswers                 Cause = "answers"
	CauseBadStatus               Cause = "bad_status"
	CauseForbidden               Cause = "forbidden"
	CauseSidecar                 Cause = "sidecar"
	CauseThrottled               Cause = "throttled"
)

func metadataEntries() []Entry {
	return []Entry{
		{Reason: MetadataUnreachable, For: 2 * soon, Summary: "The cloud's metadata service does not answer.",
			Causes: []Cause{CauseDNS, CauseRefused, CauseDropped, CauseNoRoute, CauseNoAnswer, CauseMetadataServerUnhealthy, CauseProxied}},
		{Reason: MetadataHopLimit, For: 2 * soon, Summary: "The metadata service's token expires on its way to pods.", Causes: []Cause{CauseHopLimit}},
		{Reason: MetadataWrongProvider, Warns: true, For: later, Summary: "Something other than the expected cloud answers at the metadata address.", Causes: []Cause{CauseWrongProvider}},
		{Reason: MetadataExposed, Warns: true, For: 2 * soon, Summary: "The metadata service answers where it is meant to be blocked.", Causes: []Cause{CauseAnswers}},
		{Reason: MetadataBadResponse, For: 2 * soon, Summary: "The metadata service answers, but not usefully.",
			Causes: []Cause{CauseBadStatus, CauseForbidden, CauseThrottled, CauseSidecar}},
	}
}
