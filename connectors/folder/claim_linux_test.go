package folder

import (
	"os"
	"testing"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
)

func TestAPassInAnotherContainerIsSeen(t *testing.T) {
	s := newSource(t, "")
	s.put("a.csv")
	lock, err := lockFolder(string(s.dir), "another")
	must(t, err)
	filestest.WantFailure(t, s.Poll(t.Context(), s.in), flow.Denied, "another Waybill")
	must(t, lock.Close())
	filestest.WantFailure(t, s.Poll(t.Context(), s.in), flow.Denied, "another Waybill")
	s.beside(s.env.Installation, "").poll("a.csv=x")
}

func TestAClaimFollowsLinksAndAFolderThatIsMadeAnew(t *testing.T) {
	first := newSource(t, "")
	first.poll()
	must(t, os.Rename(string(first.dir), first.home.Path("old")))
	must(t, os.Mkdir(string(first.dir), 0o777))
	first.poll()

	second := first.beside("another", "")
	must(t, os.Symlink("in", first.home.Path("alias")))
	second.yaml = "path: alias"
	second.restart()
	filestest.WantFailure(t, second.Poll(t.Context(), second.in), flow.Denied, "another Waybill")
}
