package flowtest

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/config"
)

// address is where the connector under test stands.
const address flow.Address = "test/connector"

// Env is the engine as a connector sees it. Change its fields before Build. A second Build on the
// same Env is a reload: the new connector finds the same State and Commons.
type Env struct {
	// Dir is the folder of the flow file, to which paths in settings are relative.
	Dir     string
	Address flow.Address
	Site    flow.Site
	Now     func() time.Time
	State   *State
	Acks    *Acks
	Trouble *Trouble
	Commons *flow.Commons
	// Installation is as in flow.Env.
	Installation string

	closers []func() error
	logMu   sync.Mutex
	log     bytes.Buffer
}

// NewEnv returns an Env whose folders are removed, and whose Commons is closed, when the test ends.
func NewEnv(t testing.TB) *Env {
	t.Helper()
	dir, commons := t.TempDir(), new(flow.Commons)
	t.Cleanup(func() { commons.Close() })
	return &Env{
		Dir: dir, Address: address, Now: time.Now,
		Site: flow.Site{
			Data: t.TempDir(), Timezone: time.UTC,
			PublicURL: "http://127.0.0.1:8480", ConsoleURL: "http://127.0.0.1:8470",
		},
		State: new(State), Acks: new(Acks), Trouble: new(Trouble), Commons: commons,
	}
}

// Flow returns what a constructor is handed.
func (e *Env) Flow() flow.Env {
	return flow.Env{
		ID:      e.Address,
		Address: e.Address, Site: e.Site, Now: e.Now, Installation: e.Installation,
		State: e.State, Acks: e.Acks, Trouble: e.Trouble, Commons: e.Commons,
		Keys:      new(Intake).Keys,
		GoneKeys:  new(Intake).Keys,
		Retention: func() time.Duration { return 30 * flow.Day },
		Log:       hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: &e.log, Mutex: &e.logMu}),
	}
}

// Logged returns the application log so far.
func (e *Env) Logged() string {
	e.logMu.Lock()
	defer e.logMu.Unlock()
	return e.log.String()
}

// Build returns a connector with the given settings, written as in a flow file, and its new Env.
func Build(t testing.TB, typ flow.Type, settings string) (flow.Connector, *Env) {
	t.Helper()
	env := NewEnv(t)
	return env.Build(t, typ, settings), env
}

// Build returns a connector in this Env. It is closed when the test ends.
func (e *Env) Build(t testing.TB, typ flow.Type, settings string) flow.Connector {
	t.Helper()
	return e.construct(t, typ, e.Settings(t, typ, settings))
}

// Settings decodes and checks settings, failing the test on an error.
func (e *Env) Settings(t testing.TB, typ flow.Type, settings string) flow.Settings {
	t.Helper()
	decoded, err := config.DecodeSettings(typ, []byte(settings), e.Dir, e.Site)
	must(t, err)
	return decoded
}

func (e *Env) construct(t testing.TB, typ flow.Type, settings flow.Settings) flow.Connector {
	connector := typ.New(settings, e.Flow())
	if closer, ok := connector.(io.Closer); ok {
		closeOnce := sync.OnceValue(closer.Close)
		e.closers = append(e.closers, closeOnce)
		t.Cleanup(func() { _ = closeOnce() })
	}
	return connector
}

// Close closes the connectors and then the Commons, as a stopping engine does.
func (e *Env) Close() error {
	var errs []error
	for _, closeOnce := range e.closers {
		errs = append(errs, closeOnce())
	}
	return errors.Join(append(errs, e.Commons.Close())...)
}
