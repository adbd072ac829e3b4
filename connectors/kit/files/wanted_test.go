package files_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-flow/waybill/connectors/kit/files"
	"github.com/waybill-flow/waybill/flow"
)

func TestAFileThatIsWantedAndNotTakenIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBox(t, "delete", quirks{})
		b.taking.Marker, b.taking.Include = ".done", []string{"*.ack"}
		env := b.env.Flow()
		env.BringsAnswers = true
		b.poller = files.NewPoller(b, b.taking, b.pollSettings, env)
		want := func(file flow.WantedFile) {
			t.Helper()
			if got := b.in.Left().Wanted; got != file {
				t.Errorf("wanted is %+v, want %+v", got, file)
			}
		}
		absent := time.Now()
		b.put("notes.txt", "x")
		b.run(1)
		want(flow.WantedFile{})

		b.put("b.ack", "x")
		b.run(1)
		b.put("a.ack", "x")
		b.run(2)
		want(flow.WantedFile{Name: "b.ack", Absent: absent, Seen: absent.Add(time.Minute)})

		b.put("a.ack.done", "")
		b.put("b.ack.done", "")
		b.run(2, "a.ack=x", "b.ack=x")
		want(flow.WantedFile{})

		began := time.Now()
		b.put("c.ack.part", "x")
		b.run(30, "a.ack=x", "b.ack=x")
		want(flow.WantedFile{Name: "c.ack.part", Absent: began.Add(-time.Minute), Seen: began})
		b.run(1, "a.ack=x", "b.ack=x")
		want(flow.WantedFile{})

		b.put("C.ACK", "x")
		b.run(1, "a.ack=x", "b.ack=x")
		want(flow.WantedFile{Name: "C.ACK"})
	})
}
