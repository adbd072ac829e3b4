package flow

import (
	"context"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Env is all that a connector is handed beside its settings.
type Env struct {
	Address Address
	// ID stays when the connector is renamed. What outlasts a reload, such as a folder or a URL, goes by it.
	ID ConnectorID
	// Inherited are the IDs under which the connector ran before `renamed_from` was added to it.
	Inherited []ConnectorID
	Site      Site
	// Installation is the same for all that now work on one store, and differs from that of any other Waybill.
	Installation string
	// InOrder says that a connector further on needs files that wait together to arrive in their order.
	InOrder bool
	// Requeued says that messages come here from a source that starts its failed jobs again.
	Requeued bool
	// HasNext says that the connector has a blue path.
	HasNext bool
	// BringsAnswers says that waits go by what this source takes, so it should tell Intake.Leave of a file that it wants.
	BringsAnswers bool
	// Log is the application log. Names and other outside text go in values, not in the message.
	Log hclog.Logger
	// Now is the engine's wall clock. Time-outs and settling use the time package.
	Now func() time.Time
	// Retention is how long the payloads of finished jobs are kept. A reload may change it, and it
	// is longer for a while after a long stop or a jump of the clock.
	Retention func() time.Duration

	// Keys is Intake.Keys outside a pass, for a source that must tell others of its type what it has taken.
	Keys func(ctx context.Context) iter.Seq2[Known, error]
	// GoneKeys lists the lasting keys of the sources, of any type, that have left the flow file. The engine holds a kept
	// file that comes under one of them. This is for a source that can also know such a file under another key.
	GoneKeys func(ctx context.Context) iter.Seq2[Known, error]

	State   State
	Acks    Acks
	Trouble Trouble
	Commons *Commons
}

// Site is the settings at the top of a flow file that connectors depend on.
type Site struct {
	// FlowFile is the absolute path of the flow file, for the commands that mail suggests.
	FlowFile string
	// Data is the engine's own folder.
	Data string
	// PublicURL is how partners reach the listener, and ConsoleURL how operators reach the console.
	// Neither ends in a slash.
	PublicURL  string
	ConsoleURL string
	Timezone   *time.Location
	// ServesTLS says that the partners' listener speaks TLS itself.
	ServesTLS bool
	// SMTP is nil if the flow file has no mail server.
	SMTP *SMTP
}

// Waiting is the folder in which a Listener keeps the files that it has taken and that are not jobs yet.
// The engine alerts if any are there when the connector is gone. For "" it is the folder of all such folders.
func (s Site) Waiting(connector ConnectorID) string {
	return filepath.Join(s.Data, "waiting", string(connector))
}

// State is a connector's own small, durable memory.
type State interface {
	// Get returns nil for a key that was never put.
	Get(ctx context.Context, key string) ([]byte, error)
	// Put returns once the value is synced. A nil value removes the key.
	Put(ctx context.Context, key string, value []byte) error
	// All returns the values whose keys begin with prefix, by the rest of their keys.
	All(ctx context.Context, prefix string) (map[string][]byte, error)
}

// Trouble takes what belongs to no job to the application log and the global alert sink. A kind is
// the Name of a TroubleKind. The calls do not block.
type Trouble interface {
	// Raise opens a condition. Raising it again while it is open is cheap, and alerts only if the cause has
	// new words, such as the name of another file.
	Raise(kind string, f *Failure)
	// Clear ends the condition, if it is open.
	Clear(kind string)
	// Report records a single incident, such as a refused inbound message. Alerts group them by kind.
	Report(kind, name string, f *Failure)
}

// Commons holds what the connectors of one engine share across flows and reloads, such as a pool of
// connections per host and user. The zero value is ready for use.
type Commons struct {
	mu     sync.Mutex
	values map[any]any
}

// Shared returns the value under key, making it on first use. Keys are of an unexported type, as
// for contexts. A value that is an io.Closer is closed when the engine stops.
func Shared[K comparable, V any](c *Commons, key K, create func() V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.values[key]; ok {
		return v.(V)
	}
	if c.values == nil {
		c.values = map[any]any{}
	}
	v := create()
	c.values[key] = v
	return v
}

// Close closes and drops the shared values.
func (c *Commons) Close() error {
	c.mu.Lock()
	values := c.values
	c.values = nil
	c.mu.Unlock()
	var errs []error
	for _, v := range values {
		if closer, ok := v.(io.Closer); ok {
			errs = append(errs, closer.Close())
		}
	}
	return errors.Join(errs...)
}
