package files

import (
	"runtime/debug"

	"github.com/waybill-flow/waybill/flow"
)

// catchPanic, when deferred, makes a file system's panic the pass's error. The engine catches only those of its own goroutines.
func (t *Poller) catchPanic(err *error) {
	if cause := recover(); cause != nil {
		t.env.Log.Error("the connector crashed", "panic", cause, "stack", string(debug.Stack()))
		*err = flow.Fail(flow.Temporary, "the connector crashed: %v", cause).
			WithHint("This is a fault in the connector's code; `waybill log` has the details to report.")
	}
}
