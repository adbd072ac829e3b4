// Package exec runs a program as a step.
package exec

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-flow/waybill/connectors/internal/derive"
	"github.com/waybill-flow/waybill/flow"
)

// Connector is the type `exec`.
var Connector = flow.Define("exec", `Runs a program with the payload on its standard input, and passes on its standard output.
Its standard error goes to the attempt's log, and its exit code decides the failure's class. When the
attempt ends, so does every process that the program started.`,
	func(s *settings, _ flow.Env) *runner { return &runner{s} })

type runner struct{ *settings }

var errTimeout = errors.New("timeout")

func (r *runner) Process(ctx context.Context, m flow.Message, emit flow.Emit) error {
	file, err := r.outputFile(m)
	if err != nil {
		return err
	}
	cmd, err := r.command(m)
	if err != nil {
		return err
	}
	input, err := m.Payload.Open()
	if err != nil {
		return err
	}
	defer input.Close()

	limited, cancel := context.WithTimeoutCause(ctx, r.Timeout, errTimeout)
	defer cancel()
	log := newStderrLog(ctx, r.Env)
	p, err := start(limited, cmd, input, log, func(state *os.ProcessState) bool {
		return state.Success() || slices.Contains(r.ExitCodes.Success, state.ExitCode())
	})
	if err != nil {
		return err
	}
	if r.Output == "stdout" {
		file.Body = p
		err = emit(flow.Output{File: file})
	} else if _, err = io.Copy(io.Discard, p); err == nil {
		file.Payload = m.Payload
		err = emit(flow.Output{File: file})
	}
	p.close()
	return r.explain(err, log.finish())
}

func (r *runner) outputFile(m flow.Message) (flow.File, error) {
	name, err := derive.Name(r.Name, m, m.Name)
	contentType := m.Header["Content-Type"]
	if path.Ext(name) != path.Ext(m.Name) {
		contentType = derive.ContentType(name)
	}
	return flow.File{Name: name, Header: derive.Header(m, cmp.Or(r.ContentType, contentType))}, err
}

// explain classes the end of the program, whose last line on standard error was said.
func (r *runner) explain(err error, said string) error {
	program := r.Command[0].String()
	if said != "" {
		said = ": " + said
	}
	if errors.Is(err, errTimeout) {
		return flow.Fail(flow.Temporary, "%s did not finish within %s%s", program, flow.FormatDuration(r.Timeout), said).
			WithHint("Raise timeout if it needs longer. A background process that keeps its output open counts too.").
			MayHaveDelivered()
	}
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	code := exit.ExitCode()
	if code < 0 {
		return flow.Fail(flow.Temporary, "%s was ended (%v)%s", program, exit, said).MayHaveDelivered()
	}
	class := cmp.Or(r.ExitCodes.class(code), sysexits.class(code))
	// An exit code may be about this one file, so it never marks an outage.
	failure := flow.Fail(cmp.Or(class, flow.Temporary), "%s exited with code %d%s", program, code, said).During(flow.NoOutage)
	if class == "" {
		failure.Hint = "If this code means that the file is bad, list it under exit_codes.rejected, and it is not retried."
	}
	return failure
}

func (r *runner) command(m flow.Message) (*exec.Cmd, error) {
	program, failure := r.program()
	if failure != nil {
		return nil, failure
	}
	arguments, err := r.arguments(m)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, arguments...)
	cmd.Dir, cmd.Env = string(r.Dir), r.environment(m)
	return cmd, nil
}

func (r *runner) arguments(m flow.Message) ([]string, error) {
	var arguments []string
	optionsEnded := false
	for _, template := range r.Command[1:] {
		argument, err := template.Render(m)
		if err != nil {
			return nil, err
		}
		if strings.Contains(argument, "\x00") {
			return nil, flow.Fail(flow.Rejected, "the argument %q holds a zero byte", argument)
		}
		if strings.HasPrefix(argument, "-") && !optionsEnded {
			// The dash is the flow's own if it stays when those of inserted values go.
			own, _ := template.Escaping(func(value string) string { return strings.ReplaceAll(value, "-", "_") }).Render(m)
			if !strings.HasPrefix(own, "-") {
				return nil, flow.Fail(flow.Rejected, "the argument %q comes from the message and would be read as an option", argument).
					WithHint(`Put "--" before it in command, or start it with fixed text such as "./" or "--name=", then retry.`)
			}
		}
		optionsEnded = optionsEnded || template.String() == "--"
		arguments = append(arguments, argument)
	}
	return arguments, nil
}

// inherited are the variables that programs need in order to run. Others may hold Waybill's secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR",
	"SystemRoot", "SystemDrive", "ComSpec", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "ProgramData", "ProgramFiles",
}

// maxFact keeps outside text well below the systems' limits on a variable.
const maxFact = 8 << 10

func (r *runner) environment(m flow.Message) []string {
	var env []string
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	fact := func(name, value string) {
		env = append(env, "WAYBILL_"+name+"="+strings.ReplaceAll(value[:min(len(value), maxFact)], "\x00", ""))
	}
	fact("NAME", m.Name)
	fact("SIZE", strconv.FormatInt(m.Payload.Size(), 10))
	fact("CONTENT_TYPE", m.Header["Content-Type"])
	fact("JOB", m.Job)
	fact("STEP", m.Step)
	fact("FLOW", m.Flow)
	fact("CONNECTOR", m.Connector)
	fact("RECEIVED", m.Received.Format(time.RFC3339))
	if m.Item != nil {
		fact("ITEM_NUMBER", strconv.Itoa(m.Item.Number))
		fact("ITEM_KEY", m.Item.Key)
	}
	if m.Error != nil {
		fact("ERROR_CLASS", string(m.Error.Class))
		fact("ERROR_CAUSE", m.Error.Cause)
		fact("ERROR_CONNECTOR", string(m.Error.Connector))
	}
	for name, value := range r.Env {
		env = append(env, name+"="+string(value))
	}
	return env
}
