//go:build linux

package proof

import (
	"os"
	"strings"
	"testing"
)

func TestEndlessOutputLeavesRoomForOtherFlows(t *testing.T) {
	outputsLeaveRoom(t, "{type: exec, command: ['yes'], next: out}", "a")
}

func TestManyItemsLeaveRoomForOtherFlows(t *testing.T) {
	outputsLeaveRoom(t, "{type: split, format: lines, next: out}", strings.Repeat("a\n", 30_000))
}

func outputsLeaveRoom(t *testing.T, processor, file string) {
	inNamespace(t, func() {
		p := newReceiver(t)
		n := newLoneNode(t, httpSource, p.target("out"), "large: {type: folder.receive, path: large, poll: 100ms, settle: 0s, next: grow}", "grow: "+processor)
		mountSmallDisk(n, "data")
		must(t, os.Mkdir(n.path("large"), 0o700)) // the source would make it only on its first pass
		n.start()
		must(t, drop(n.path("large"), "a", []byte(file)))
		n.failing("grow", "no room for the outputs")
		n.accept(p.expect("small", 100))
		eventually(t, "the small file is delivered", func() bool { return p.outstanding("") == 0 })
		if log := n.log.String(); strings.Contains(log, "not accepting files") {
			t.Errorf("the intake was shut:\n%s", log)
		}
	})
}
