package folder

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/flowtest"
)

func sendOne(t *testing.T, target *sender) error {
	_, err := target.Send(t.Context(), flowtest.Deliver(flowtest.Message("a.csv", []byte("x"))))
	return err
}

func TestAShareThatIsAwayAtItsFirstUseGetsNoFile(t *testing.T) {
	for file, text := range map[string]string{
		"etc/fstab":                      "# files:/old HOME nfs\n/dev/sda1 / ext4 defaults\nfiles:/out\tHOME/our\\040share/ nfs soft,nofail 0 0\n",
		"etc/systemd/system/share.mount": "[Mount]\nWhat=files:/out\nWhere=HOME/our share\n",
	} {
		t.Run(file, func(t *testing.T) {
			env := flowtest.NewEnv(t)
			home := filestest.Dir(env.Dir)
			build := func(path string) *sender {
				target := env.Build(t, Send, "path: "+path).(*sender)
				target.disk.system = fstest.MapFS{file: {Data: []byte(strings.ReplaceAll(text, "HOME", env.Dir))}}
				return target
			}
			filestest.WantFailure(t, sendOne(t, build("our share/out")), flow.Unreachable, home.Path("our share")+" is not mounted")
			home.Want(t, contents{})
			must(t, sendOne(t, build("our shares")))

			home.Put(t, "our share/out/"+movedMark, "")
			must(t, sendOne(t, build("our share/out")))
			must(t, sendOne(t, build("our share/out")))
			home.Want(t, contents{"our shares/a.csv": "x", "our share/out/a.csv": "x", "our share/out/a-2.csv": "x"})
		})
	}
}

// bind returns a target on a bind mount from the same disk, which has sent a file and then lost the mount.
func bind(t *testing.T, from string) (*sender, filestest.Dir) {
	env := flowtest.NewEnv(t)
	home := filestest.Dir(env.Dir)
	out := string(home.Sub(t, "out"))
	must(t, os.MkdirAll(home.Path(from), 0o777))
	if err := unix.Mount(home.Path(from), out, "", unix.MS_BIND, ""); err != nil {
		t.Skip("this account may not mount:", err)
	}
	target := env.Build(t, Send, "path: out").(*sender)
	err := sendOne(t, target)
	must(t, unix.Unmount(out, unix.MNT_DETACH))
	must(t, err)
	return env.Build(t, Send, "path: out").(*sender), home
}

func TestABindMountThatHasGoneIsNoPlainFolder(t *testing.T) {
	target, home := bind(t, "real")
	filestest.WantFailure(t, sendOne(t, target), flow.Unreachable, "is not mounted")
	home.Want(t, contents{"real/a.csv": "x"})
}

func TestAFolderThatWasMountedOnItselfIsStillTheSame(t *testing.T) {
	target, home := bind(t, "out")
	must(t, sendOne(t, target))
	home.Want(t, contents{"out/a.csv": "x", "out/a-2.csv": "x"})
}
