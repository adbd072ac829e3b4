package files_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files"
)

type panickingBox struct{ *box }

func (panickingBox) Open(context.Context, string, int64) (io.ReadCloser, error) { panic("boom") }

func TestAFileSystemThatPanicsFailsOnlyThePass(t *testing.T) {
	b := newBox(t, "delete", quirks{})
	b.pollSettings.Settle = 0
	b.put("a", "x")
	b.poller = files.NewPoller(panickingBox{b}, b.taking, b.pollSettings, b.env.Flow())
	if err := b.poll(); err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("the pass gave %v", err)
	}
	b.wantFiles("/in/a")
}
