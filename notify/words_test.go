package notify

import (
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/flow"
)

func TestFixAdvisesNoRetryThatCannotHelp(t *testing.T) {
	for _, c := range []struct {
		class      flow.Class
		hint, want string
	}{
		{flow.Denied, "Mend the key.", "Mend the key. Then run:"},
		{flow.Rejected, "Raise max_size, then retry.", "Raise max_size. Reload if that changed the flow file, then run:"},
		{flow.Rejected, "Have it sent again.", "Have it sent again. A retry uses the same bytes."},
		{flow.Rejected, "", "A retry uses the same bytes."},
	} {
		if got := Fix(c.class, c.hint, "waybill retry X").Text; !strings.HasPrefix(got, c.want) {
			t.Errorf("%q: got %q, want %q", c.hint, got, c.want)
		}
	}
}
