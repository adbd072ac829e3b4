package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/engine"
)

// A node is one Waybill: its flow file, and its process once started.
type node struct {
	*process
	t                           *trial
	file, data, listen, console string
	cookies                     []*http.Cookie
}

// newNode writes a flow file that ends with text. An empty data is a new folder.
func (t *trial) newNode(data, text string) *node {
	n := &node{t: t, listen: t.freeAddr(), console: t.freeAddr()}
	name := fileName(n.console)
	n.data = cmp.Or(data, filepath.Join(t.dir, name))
	n.file = t.write(name+".yaml", fmt.Sprintf("data: %q\nlisten: %s\nconsole: {listen: %q}\n%s", n.data, n.listen, n.console, text))
	return n
}

// flows returns the YAML of the flows that chain made.
func flows(chains ...string) string { return "flows:\n" + strings.Join(chains, "") }

// chain is a flow of connectors, each given as its keys, joined by blue paths and named in, step, back and out.
func chain(name string, connectors ...string) string {
	names := append([]string{"in", "step", "back"}[:len(connectors)-1], "out")
	text := fmt.Sprintf("  %s:\n    connectors:\n", name)
	for i, keys := range connectors {
		if i+1 < len(names) {
			keys += ", next: " + names[i+1]
		}
		text += fmt.Sprintf("      %s: {%s}\n", names[i], keys)
	}
	return text
}

func httpIn(path string) string   { return "type: http.receive, auth: none, path: " + path }
func httpOut(addr string) string  { return fmt.Sprintf("type: http.send, url: \"http://%s/\"", addr) }
func folderOut(dir string) string { return fmt.Sprintf("type: folder.send, path: %q", dir) }

// unsettled is for a source on a server, which by default watches each file for 30 s however old it is.
const unsettled = ", settle: 0s"

func folderIn(dir string) string { return fmt.Sprintf("type: folder.receive, path: %q", dir) }

// settledIn is folderIn for files that have just been written. It lets them lie until the default settle has passed.
func (t *trial) settledIn(dir string) string {
	if t.hurry {
		return folderIn(dir) + unsettled
	}
	t.sleep(2100 * time.Millisecond)
	return folderIn(dir)
}

var notInNames = regexp.MustCompile(`[^\pL\pN.]+`)

func fileName(text string) string { return strings.Trim(notInNames.ReplaceAllString(text, "-"), "-") }

func (n *node) command(args ...string) *exec.Cmd {
	return n.t.command(n.t.waybill, append(args, "-c", n.file)...)
}

// launch starts the command that the line's profile is of. The last one launched wins.
func (n *node) launch(args ...string) *process {
	cmd := n.command(args...)
	if n.t.profile != "" {
		cmd.Env = append(cmd.Env, "WAYBILL_PROFILE="+filepath.Join(n.t.profile, fileName(n.t.name)))
	}
	n.process = n.t.start(cmd)
	return n.process
}

// serve returns once the engine is ready.
func (n *node) serve() *node {
	n.launch("run")
	n.t.until("Waybill to be ready", func() bool {
		n.mustRun()
		answer, err := http.Get("http://" + n.console + "/readyz") //nolint:bodyclose // drain closes it
		return err == nil && drain(answer.Body) == nil && answer.StatusCode == http.StatusOK
	})
	return n
}

// operator follows no redirect, so that the login page never passes for another.
var operator = http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (n *node) token() string {
	return strings.TrimSpace(string(try(os.ReadFile(filepath.Join(n.data, "token")))(n.t)))
}

// logIn opens the console's pages to get.
func (n *node) logIn() {
	answer, err := operator.PostForm("http://"+n.console+"/login", url.Values{"token": {n.token()}})
	n.t.must(err)
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusNotFound {
		n.t.Skipf("this binary has no console")
	}
	n.cookies = answer.Cookies()
}

// get reads a page of the operators' listener.
func (n *node) get(path string) []byte {
	t := n.t
	request := try(http.NewRequestWithContext(t.ctx, http.MethodGet, "http://"+n.console+path, nil))(t)
	request.Header.Set("Authorization", "Bearer "+n.token())
	for _, cookie := range n.cookies {
		request.AddCookie(cookie)
	}
	answer, err := operator.Do(request)
	t.must(err)
	defer answer.Body.Close()
	body := try(io.ReadAll(answer.Body))(t)
	if answer.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s: %.200s", path, answer.Status, body)
	}
	return body
}

func (n *node) status(connector flow.Address) engine.ConnectorStatus {
	var status struct{ Connectors []engine.ConnectorStatus }
	n.t.must(json.Unmarshal(n.get("/api/v1/status"), &status))
	for _, c := range status.Connectors {
		if c.Connector == connector {
			return c
		}
	}
	n.t.Fatalf("the status has no %s", connector)
	return engine.ConnectorStatus{}
}

// finish stops the node once a connector has nothing left to send, so that no second copy goes unseen.
func (n *node) finish(connector flow.Address) {
	n.t.until("the last steps to end", func() bool {
		return n.status(connector).Unfinished() == 0
	})
	n.stop()
}
