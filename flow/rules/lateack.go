package rules

import (
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
)

// Contradiction returns what a person must hear of an ack that comes after others have acted on the
// opposite outcome, or nil. It takes the step as it is before the ack.
func Contradiction(s *record.Step, refusal *flow.Failure) *flow.Failure {
	// A complaint of a duplicate, or of another digest, rather says that the partner has the file.
	refused := refusal != nil && !refusal.Unknown
	switch {
	case refused && s.State == record.Succeeded && s.Wait == nil: // a wait throws
		return flow.Fail(flow.Denied, "a file that counts as delivered was refused afterwards: %s", refusal.Cause).
			WithHint("Ask the partner whether it has the file. If not, send it again.").
			WithCommand("To send it again", "waybill replay "+s.ID)
	case refused:
		return nil
	case s.State == record.Canceled:
		return flow.Fail(flow.Denied, "the partner has confirmed a file whose step was canceled").
			WithHint("If it should not have the file, or got it in another way too, have it discarded.")
	case s.State == record.Superseded && s.Failure != nil:
		return flow.Fail(flow.Denied, "the partner has confirmed a file after its step had failed and another had taken over").
			WithHint("It may have gone both ways. If so, have one copy discarded.").
			WithCommand("To see where it went", "waybill show "+s.Job)
	}
	return nil
}
