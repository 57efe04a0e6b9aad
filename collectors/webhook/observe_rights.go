package webhook

import (
	"context"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/source"
)

// rights asks once a round what the exporter may do, so that a missing right does not fill the audit log with refusals.
type rights struct {
	cluster *source.Cluster
	answers map[facts.Access]bool
}

func newRights(cluster *source.Cluster) *rights {
	return &rights{cluster: cluster, answers: map[facts.Access]bool{}}
}

func (r *rights) has(ctx context.Context, right facts.Access) (bool, error) {
	if allowed, asked := r.answers[right]; asked {
		return allowed, nil
	}
	allowed, err := r.cluster.Can(ctx, right)
	if err == nil {
		r.answers[right] = allowed
	}
	return allowed, err
}
