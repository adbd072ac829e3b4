package flow

import (
	"context"
	"fmt"
)

// An Observer follows one attempt or poll. The engine puts one in every context it hands out.
type Observer interface {
	Progress()
	Note(line string)
}

type observerKey struct{}

// Observe returns a context whose progress and notes go to o.
func Observe(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// Progress restarts the idle_timeout of the attempt or poll. Reading a payload and handing a body
// to the engine already do.
func Progress(ctx context.Context) {
	if o, ok := ctx.Value(observerKey{}).(Observer); ok {
		o.Progress()
	}
}

// Note adds a line to the attempt's log, which `show` prints.
func Note(ctx context.Context, format string, args ...any) {
	if o, ok := ctx.Value(observerKey{}).(Observer); ok {
		o.Note(fmt.Sprintf(format, args...))
	}
}
