package parallel

import (
	"context"
	"time"
)

// Budget keeps slow targets from using up a round, which would then report nothing.
// The zero value has no limit.
type Budget struct {
	// Nothing is started after lastStart, and what still runs at end is abandoned.
	lastStart, end time.Time
}

// NewBudget returns most of the time until the context's deadline.
func NewBudget(ctx context.Context) Budget {
	deadline, limited := ctx.Deadline()
	if !limited {
		return Budget{}
	}
	total := time.Until(deadline)
	return Budget{lastStart: deadline.Add(-total / 3), end: deadline.Add(-total / 6)}
}

// Half returns half of what is left, for work that other work must follow.
func (b Budget) Half() Budget {
	if b.end.IsZero() {
		return b
	}
	now := time.Now()
	return Budget{lastStart: now.Add(b.lastStart.Sub(now) / 2), end: now.Add(b.end.Sub(now) / 2)}
}

// Spend runs work if there is time, and reports whether it finished. If not, its result must be discarded.
func (b Budget) Spend(ctx context.Context, work func(context.Context)) bool {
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
