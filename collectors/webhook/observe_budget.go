package webhook

import (
	"context"
	"time"
)

// budget keeps slow targets from using up a round, which would then report nothing.
// The zero value has no limit.
type budget struct {
	// Nothing is started after lastStart, and what still runs at end is abandoned.
	lastStart, end time.Time
}

func newBudget(ctx context.Context) budget {
	deadline, limited := ctx.Deadline()
	if !limited {
		return budget{}
	}
	total := time.Until(deadline)
	return budget{lastStart: deadline.Add(-total / 3), end: deadline.Add(-total / 6)}
}

// spend runs work if there is time, and reports whether it finished. If not, its result must be discarded.
func (b budget) spend(ctx context.Context, work func(context.Context)) bool {
	if b.end.IsZero() {
		work(ctx)
		return ctx.Err() == nil
	}
	if !time.Now().Before(b.lastStart) {
		return false
	}
	ctx, cancel := context.WithDeadline(ctx, b.end)
	defer cancel()
	work(ctx)
	return ctx.Err() == nil && time.Now().Before(b.end)
}
