package app

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/connectors/kit/files/filestest"
)

// example holds the module of docs/adding-a-connector.md, without its go.mod.
const example = "testdata/mywaybill"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAModuleOfSomeonesOwn(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a program")
	}
	var uploads sync.Map
	acme := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		uploads.Store(r.Method+" "+r.URL.Path, string(must(io.ReadAll(r.Body))))
	}))
	defer acme.Close()
	t.Setenv("ACME_URL", acme.URL)
	t.Setenv("GOWORK", "")

	checkout, dir := must(filepath.Abs("../..")), filestest.Dir(t.TempDir())
	filestest.Must(t, os.CopyFS(string(dir), os.DirFS(example)))
	t.Chdir(string(dir))
	run(t, "go mod init example.com/mywaybill")
	filestest.Must(t, exec.Command("go", "work", "init", ".", checkout).Run())
	run(t, "go test ./...")
	run(t, "go build -o mywaybill -ldflags=-X=github.com/waybill-flow/waybill/cmd/internal/service.version=7.7.7")
	dir.Sub(t, "inbox")

	wantIn(t, run(t, "./mywaybill version"), "7.7.7")
	run(t, "./mywaybill check")
	wantIn(t, run(t, "./mywaybill schema"), `"share.receive"`, `"folder.receive"`, "What is added to the name of the second file.")
	run(t, "./mywaybill init -c starter/flows.yaml")
	wantIn(t, string(must(os.ReadFile("starter/flows.schema.json"))), `"share.receive"`)
	wantIn(t, run(t, "./mywaybill explain acme"), "upload", "20s")
	wantIn(t, run(t, "./mywaybill test"), "acme is away for a moment", "a file is followed by its checksum")
	wantIn(t, run(t, "./mywaybill status"), "invoices/acme")

	contact := startEngine(t)
	dir.Put(t, "inbox/inv-1.xml", "<invoice/>")
	sum := fmt.Sprintf("%x  inv-1.xml\n", sha256.Sum256([]byte("<invoice/>")))
	waitFor(t, "the delivery", func() bool {
		return dir.Holds("archive/inv-1.xml") && dir.Holds("archive/inv-1.xml.sha256") && !dir.Holds("inbox/inv-1.xml")
	})
	want := filestest.Files{"inv-1.xml": "<invoice/>", "inv-1.xml.sha256": sum}
	dir.Sub(t, "archive").Want(t, want)
	for name, content := range want {
		if got, _ := uploads.Load("PUT /" + name); got != content {
			t.Errorf("the partner has %q as %s, want %q", got, name, content)
		}
	}

	dir.Put(t, "flows.yaml", strings.Replace(string(must(os.ReadFile("flows.yaml"))), "./archive", "./elsewhere", 1))
	wantIn(t, run(t, "./mywaybill reload"), "invoices/archive")
	dir.Put(t, "inbox/inv-2.xml", "<invoice/>")
	waitFor(t, "a delivery after the reload", func() bool { return dir.Holds("elsewhere/inv-2.xml") })

	wantIn(t, consolePage(t, contact, "/flows/invoices/archive"), "share.send · target")
}

func TestTheGuideShowsTheTestedCode(t *testing.T) {
	var sources []string
	for _, content := range filestest.Dir(example).Files() {
		sources = append(sources, content)
	}
	guide := string(must(os.ReadFile("../../docs/adding-a-connector.md")))
	guide, _, _ = strings.Cut(guide, "\n## Roles\n") // what follows shows single lines, and not the module
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(guide, -1)
	if len(blocks) == 0 {
		t.Error("the guide shows no code")
	}
	for _, block := range blocks {
		if !strings.Contains(strings.Join(sources, "\x00"), block[1]) {
			t.Errorf("no file in %s has this code of the guide:\n%s", example, block[1])
		}
	}
}

// run returns the output of a command line that must succeed.
func run(t *testing.T, line string) string {
	t.Helper()
	words := strings.Fields(line)
	output, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func waitFor(t *testing.T, what string, happened func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for !happened() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// startEngine runs the built program until the test ends.
func startEngine(t *testing.T) service.Contact {
	engine := exec.CommandContext(t.Context(), "./mywaybill", "run")
	engine.Stderr = t.Output()
	filestest.Must(t, engine.Start())
	t.Cleanup(func() { _ = engine.Wait() })
	waitFor(t, "the engine", func() bool {
		_, err := service.Published("data")
		return err == nil
	})
	return must(service.Published("data"))
}

// consolePage logs in with the token, and returns the page at path.
func consolePage(t *testing.T, contact service.Contact, path string) string {
	browser := http.Client{Jar: must(cookiejar.New(nil))}
	response, err := browser.PostForm(contact.URL+"/login", url.Values{"token": {contact.Token}, "back": {path}})
	filestest.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("%s: %s", path, response.Status)
	}
	return string(must(io.ReadAll(response.Body)))
}
