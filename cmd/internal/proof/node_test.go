//go:build linux

package proof

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/waybill-flow/waybill/cmd/internal/api"
	"github.com/waybill-flow/waybill/cmd/internal/service"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/store"
	"github.com/waybill-flow/waybill/notify/smtptest"
)

// A node is a folder with a flow file, and the engine that runs there.
type node struct {
	t *testing.T
	// listen and console are the partners' and the operators' listener.
	dir, listen, console string
	// command is what stands before "run".
	command []string
	// env is added to that of every command.
	env  []string
	mail *smtptest.Server

	process *os.Process
	ended   chan struct{}
	log     output
}

type output struct {
	mu     sync.Mutex
	text   bytes.Buffer
	starts int
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.starts += bytes.Count(p, []byte("Waybill is running"))
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) started() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.starts
}

func newNode(t *testing.T, mail *smtptest.Server) *node {
	n := &node{t: t, dir: t.TempDir(), listen: newAddress(), console: newAddress(), command: []string{*binary}, mail: mail}
	t.Cleanup(func() {
		n.kill()
		if t.Failed() {
			log := n.log.String()
			t.Logf("the end of the log at %s:\n%s", n.listen, log[max(0, len(log)-5000):])
		}
	})
	return n
}

// newLoneNode returns a node with a mail server of its own, and the connectors of one flow, "f".
func newLoneNode(t *testing.T, connectors ...string) *node {
	n := newNode(t, smtptest.New(t, smtptest.Options{}))
	n.configure("", connectors...)
	return n
}

func (n *node) configure(top string, connectors ...string) {
	must(n.t, drop(n.dir, "flows.yaml", fmt.Appendf(nil, `
listen: %s
console: {listen: %s}
smtp: {host: 127.0.0.1, port: %d, tls: none, from: waybill@example.com}
alerts: {to: admin@example.com, group_wait: 200ms, group_interval: 1s}
defaults: {retry: {interval: 200ms, max_attempts: 0}}
%s
flows:
  f:
    connectors:
      %s
`, n.listen, n.console, n.mail.Port(), top, strings.Join(connectors, "\n      "))))
}

func (n *node) path(parts ...string) string {
	return filepath.Join(append([]string{n.dir}, parts...)...)
}

// launch does not wait for the engine to run.
func (n *node) launch() {
	cmd := exec.Command(n.command[0], slices.Concat(n.command[1:], []string{"run"})...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, &n.log, &n.log
	cmd.Env = append(cmd.Environ(), n.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	must(n.t, cmd.Start())
	ended := make(chan struct{})
	n.process, n.ended = cmd.Process, ended
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
}

func (n *node) exited() bool {
	select {
	case <-n.ended:
		return true
	default:
		return false
	}
}

// tryStart says whether the engine came to run.
func (n *node) tryStart() bool {
	n.t.Helper()
	before := n.log.started()
	n.launch()
	eventually(n.t, "the engine runs or exits", func() bool { return n.exited() || n.log.started() > before })
	return !n.exited()
}

func (n *node) start() {
	n.t.Helper()
	if !n.tryStart() {
		n.t.Fatal("the engine did not start")
	}
}

func (n *node) signal(s syscall.Signal) {
	if n.process != nil && !n.exited() {
		_ = syscall.Kill(-n.process.Pid, s)
	}
}

func (n *node) kill() { n.end(syscall.SIGKILL) }
func (n *node) stop() { n.end(syscall.SIGTERM) }

func (n *node) end(s syscall.Signal) {
	n.signal(s)
	if n.process != nil {
		select {
		case <-n.ended:
		case <-time.After(patience):
			n.t.Fatalf("the engine outlives the signal %q", s)
		}
	}
}

// run runs another command of the binary.
func (n *node) run(args ...string) (string, error) {
	cmd := exec.Command(n.command[len(n.command)-1], args...)
	cmd.Dir = n.dir
	cmd.Env = append(cmd.Environ(), n.env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (n *node) mustRun(args ...string) {
	n.t.Helper()
	if out, err := n.run(args...); err != nil {
		n.t.Fatalf("waybill %v: %v\n%s", args, err, out)
	}
}

func (n *node) says(want string, args ...string) bool {
	out, _ := n.run(args...)
	return strings.Contains(out, want)
}

func call[Request, Response any](n *node, e api.Endpoint[Request, Response], r Request) (response Response) {
	n.t.Helper()
	contact, err := service.Published(n.path("data"))
	must(n.t, err)
	client := api.Dial(contact)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	response, err = e.Call(ctx, client, r)
	must(n.t, err)
	return response
}

func (n *node) status() api.Status { return call(n, api.GetStatus, api.None{}) }

// idle says that no step is unfinished, and that no job has outputs that are yet to become steps.
func (n *node) idle() bool {
	status := n.status()
	for _, c := range status.Connectors {
		if c.Queued+c.Sending+c.Retrying+c.AwaitingAck > 0 {
			return false
		}
	}
	latest := call(n, api.ListJobs, api.JobsQuery{}).Jobs
	return !slices.ContainsFunc(latest, func(j record.Job) bool { return j.Status == record.StatusRunning })
}

func (n *node) jobs(f store.Filter) (jobs []record.Job) {
	for q := (api.JobsQuery{Filter: f}); ; {
		page := call(n, api.ListJobs, q)
		jobs, q.Before = append(jobs, page.Jobs...), page.More
		if page.More == "" {
			return jobs
		}
	}
}

// steps returns those that have the filter's status, in the jobs that it selects.
func (n *node) steps(f store.Filter) (steps []record.Step) {
	for _, job := range n.jobs(f) {
		steps = append(steps, call(n, api.GetJob, api.JobQuery{ID: job.ID, Status: f.Status}).Steps...)
	}
	return steps
}

// alerted waits for a mail that matches, in its subject or its text.
func (n *node) alerted(pattern string) {
	n.t.Helper()
	matches := regexp.MustCompile("(?s)" + pattern).MatchString
	var all string
	if !within(patience, func() bool {
		all = ""
		return slices.ContainsFunc(n.mail.Mails(), func(m smtptest.Mail) bool {
			all += m.Subject + "\n" + m.Text
			return matches(m.Subject + " " + strings.Join(strings.Fields(m.Text), " "))
		})
	}) {
		n.t.Fatalf("no alert matches %q:\n%s", pattern, all)
	}
}

var client = &http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Second}}

// post uploads a file under its name as the key. The status is 0 if there was no answer.
func post(url, name string, data []byte) (status int, answer string) {
	r, err := http.NewRequest(http.MethodPost, url+"?name="+name, io.NopCloser(bytes.NewReader(data)))
	if err != nil {
		return 0, err.Error()
	}
	r.ContentLength = int64(len(data))
	r.Header.Set("Idempotency-Key", name)
	return exchange(r)
}

func get(url string) (status int, answer string) {
	r, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	return exchange(r)
}

func exchange(r *http.Request) (status int, answer string) {
	response, err := client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (n *node) post(name string, data []byte) (status int, answer string) {
	return post("http://"+n.listen+"/in", name, data)
}

// figure reads a number from the kernel's account of the engine, where memory is in KiB.
func (n *node) figure(key string) int {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.process.Pid))
	must(n.t, err)
	_, rest, _ := strings.Cut(string(text), "\n"+key+":")
	value, err := strconv.Atoi(strings.Fields(rest)[0])
	must(n.t, err)
	return value
}

func (n *node) descriptors() int { return len(names(fmt.Sprintf("/proc/%d/fd", n.process.Pid))) }

func (n *node) allSteps() []record.Step { return n.steps(store.Filter{}) }
