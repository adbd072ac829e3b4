package flowtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	"github.com/waybill-flow/waybill/flow"
)

// A check is one subtest of the conformance suite.
type check struct {
	name string
	run  func(*testing.T)
}

func runChecks(t *testing.T, typ flow.Type, role flow.Role, skip map[string]string, checks []check) {
	t.Helper()
	if typ.Role != role {
		t.Fatalf("%s is a %s, not a %s", typ.Name, typ.Role, role)
	}
	t.Run("docs", func(t *testing.T) {
		if typ.Doc == "" {
			t.Error("the type has no doc")
		}
		checkDocs(t, "", reflect.TypeOf(typ.NewSettings()))
	})
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			if reason, ok := skip[c.name]; ok {
				t.Skip(reason)
			}
			c.run(t)
		})
	}
}

func checkDocs(t *testing.T, prefix string, typ reflect.Type) {
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		checkDocs(t, prefix, typ.Elem())
	case reflect.Struct:
		for field := range typ.Fields() {
			key, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			switch {
			case options == "inline":
				checkDocs(t, prefix, field.Type)
			case key == "" || key == "-":
			case field.Tag.Get("doc") == "":
				t.Errorf("the setting %s%s has no doc", prefix, key)
			default:
				checkDocs(t, prefix+key+".", field.Type)
			}
		}
	}
}

// samples returns an empty, a binary and a large file.
func samples() []File {
	binary := []byte("\r\n.\r\n--\r\n\n\r\x00\xef\xbb\xbf")
	for b := range 256 {
		binary = append(binary, byte(b))
	}
	large, _ := flow.ReadAll(Large(5<<20 + 3)) // noise cannot fail
	return []File{{Name: "empty.dat"}, {Name: "binary.dat", Data: binary}, {Name: "large.dat", Data: large}}
}

// plain returns a small file whose content tells it from others.
func plain(name string) File {
	return File{Name: name, Data: fmt.Appendf(nil, "content of %x\n", name)}
}

// crowd returns files to be handled at once.
func crowd() (files []File) {
	for i := range 16 {
		files = append(files, plain(fmt.Sprintf("file-%d.txt", i)))
	}
	return files
}

func inParallel(files []File, do func(File)) {
	var group sync.WaitGroup
	for _, f := range files {
		group.Go(func() { do(f) })
	}
	group.Wait()
}

// AwkwardNames returns file names that other products have mangled.
func AwkwardNames() []string {
	return []string{
		"two  words.txt", "100% a+b #1?&x=%41.txt", `say "a;b" it's.txt`, "caf\u00e9.txt", "cafe\u0301.txt",
		"請求書.txt", "latin\xe9.txt", "line\r\nX-Break: 1.txt", "-rf.txt", strings.Repeat("n", 246) + ".txt",
	}
}

// escapingNames would leave a folder if they were taken for paths.
var escapingNames = []string{"..", "../up.txt", "a/../../up.txt", `..\up.txt`}

// wantFiles fails unless got holds each wanted file once, and nothing else.
func wantFiles(t *testing.T, got []File, want ...File) {
	t.Helper()
	got = slices.Clone(got)
	for _, w := range want {
		i := slices.IndexFunc(got, func(g File) bool { return g.Name == w.Name })
		if i < 0 {
			t.Errorf("%q did not arrive under that name", w.Name)
			continue
		}
		if !bytes.Equal(got[i].Data, w.Data) {
			t.Errorf("%q arrived changed: %d bytes for %d", w.Name, len(got[i].Data), len(w.Data))
		}
		got = slices.Delete(got, i, i+1)
	}
	for _, g := range got {
		t.Errorf("%q arrived and should not have (%d bytes)", g.Name, len(g.Data))
	}
}

// wantClassed fails unless err is a failure of a class that connectors may return.
func wantClassed(t *testing.T, what string, err error) {
	t.Helper()
	classes := []flow.Class{flow.Unreachable, flow.Temporary, flow.Denied, flow.Rejected}
	if f, ok := errors.AsType[*flow.Failure](err); !ok || f.Cause == "" || !slices.Contains(classes, f.Class) {
		t.Errorf("%s: got %v, want a flow.Failure with a class and a cause", what, err)
	}
}

// promptly returns the result of call, and ends the test if none comes.
func promptly(t *testing.T, what string, call func() error) error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		t.Fatalf("%s did not return", what)
		return nil
	}
}

// constructBlind builds a connector while its folders are out of sight: one that reads them will not
// work afterwards, and one that writes to them is caught here.
func constructBlind(t *testing.T, env *Env, typ flow.Type, settings string) flow.Connector {
	t.Helper()
	decoded := env.Settings(t, typ, settings)
	for _, dir := range []string{env.Dir, env.Site.Data} {
		hidden := filepath.Join(t.TempDir(), "hidden")
		must(t, os.Rename(dir, hidden))
		defer func() {
			if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the constructor wrote to %s", dir)
			}
			must(t, os.RemoveAll(dir))
			must(t, os.Rename(hidden, dir))
		}()
	}
	return env.construct(t, typ, decoded)
}

// leavesNothing fails if a goroutine that work started outlives the closing of env.
func leavesNothing(t *testing.T, env *Env, work func()) {
	t.Helper()
	before := goleak.IgnoreCurrent()
	work()
	must(t, promptly(t, "Close", env.Close))
	for start := time.Now(); ; {
		err := goleak.Find(before)
		if err == nil || time.Since(start) > patience {
			must(t, err)
			return
		}
	}
}

// Damaged returns p as the store would if its bytes had changed: reading fails just short of the end.
func Damaged(p flow.Payload) flow.Payload { return damaged{p} }

type damaged struct{ flow.Payload }

func (d damaged) Open() (flow.PayloadReader, error) {
	r, err := d.Payload.Open()
	if err != nil {
		return nil, err
	}
	broken := io.MultiReader(io.LimitReader(r, d.Size()-1), iotest.ErrReader(errors.New("the stored payload has changed")))
	return payloadReader{io.NopCloser(broken), r}, nil
}
