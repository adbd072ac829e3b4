package batch_test

import (
	"testing"

	"github.com/waybill-flow/waybill/flow/engine/enginetest"
)

// TestOnPostgreSQL runs every other test again with its store there.
func TestOnPostgreSQL(t *testing.T) {
	enginetest.RerunAllOnPostgreSQL(t, "-test.skip", "Formats|BadMembers|Zip")
}
