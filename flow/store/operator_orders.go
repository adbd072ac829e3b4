package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/waybill-flow/waybill/flow"
	"github.com/waybill-flow/waybill/flow/record"
	"github.com/waybill-flow/waybill/flow/rules"
)

// An order's steps are kept in parts of at most Chunk. One operation changes a part's steps, stores what became
// of each, and moves the order on to its next part. So no part is carried out twice, whoever tries and whenever.
var orderSchema = []string{
	`CREATE TABLE orders (id TEXT PRIMARY KEY, request_key TEXT, state TEXT NOT NULL, at BIGINT NOT NULL, action_seq BIGINT NOT NULL, body {bytes} NOT NULL)`,
	`CREATE UNIQUE INDEX orders_key ON orders (request_key) WHERE request_key IS NOT NULL`,
	`CREATE INDEX orders_running ON orders (at) WHERE state = 'running'`,
	// taken and left_alone count the part's steps, so that a listing reads only parts that have some.
	`CREATE TABLE order_parts (order_id TEXT NOT NULL, part BIGINT NOT NULL, taken BIGINT NOT NULL, left_alone BIGINT NOT NULL,
		body {bytes} NOT NULL, PRIMARY KEY (order_id, part))`,
}

// OrderState is where an order stands.
type OrderState string

// The states of an order.
const (
	OrderDrawing  OrderState = "drawing" // its steps are still being listed, or it is being removed
	OrderOpen     OrderState = "open"    // it waits to be confirmed
	OrderRunning  OrderState = "running"
	OrderFinished OrderState = "finished"
)

// An Order is an operator's action on a fixed set of steps. The cbor tags are the store's format.
type Order struct {
	ID    string     `cbor:"1,keyasint"`
	State OrderState `cbor:"2,keyasint"`
	Verb  string     `cbor:"3,keyasint"`
	// Key is a digest of the caller's own name for the request, and Request one of what that asked for.
	Key     string `cbor:"4,keyasint,omitempty"`
	Request string `cbor:"5,keyasint,omitempty"`
	// Flags is the filter that selected the steps, for the record. An order by IDs has none.
	Flags string `cbor:"7,keyasint,omitempty"`
	// Shown says that somebody saw the steps before confirming.
	Shown bool `cbor:"8,keyasint,omitempty"`
	// At is when the order was drawn, and later when it was confirmed.
	At           time.Time `cbor:"9,keyasint"`
	Confirmation `cbor:"10,keyasint"`

	Counts map[Fate]int `cbor:"11,keyasint"`
	// Doubtful counts the steps to retry that may have been delivered. Connectors are those of the steps to take.
	Doubtful   int                `cbor:"12,keyasint,omitempty"`
	Connectors []flow.ConnectorID `cbor:"13,keyasint,omitempty"`

	// Sending counts the steps that are done, but whose attempt was still running when the order last looked.
	Sending int `cbor:"18,keyasint,omitempty"`

	// Parts counts its parts, and Next is the first that has not been carried out.
	Parts int `cbor:"14,keyasint"`
	Next  int `cbor:"15,keyasint"`
	// Action is the Seq of its entry among the actions, from the first step that is done. Named counts the
	// steps that are done under each ID that was given.
	Action int64          `cbor:"16,keyasint,omitempty"`
	Named  map[string]int `cbor:"17,keyasint"`
}

// A Confirmation is the word to carry out an order.
type Confirmation struct {
	By    string `cbor:"1,keyasint,omitempty"`
	Note  string `cbor:"2,keyasint,omitempty"`
	Force bool   `cbor:"3,keyasint,omitempty"`
}

// A Fate is what an order does with one of its steps. The numbers are the store's format.
type Fate int

// The fates.
const (
	FateReady     Fate = iota // it is to be done
	FateDone                  // the action was applied
	FateRefused               // the rules do not allow it
	FateLate                  // its deadline has passed, so it needs force
	FateOvertaken             // a newer copy has taken its place, so it needs force
	FateChanged               // it no longer stood as it was shown
)

// Taken says that the step is done or to be done, and not left alone.
func (f Fate) Taken() bool { return f == FateReady || f == FateDone }

// NeedsForce says that the step is left alone unless the order is forced.
func (f Fate) NeedsForce() bool { return f == FateLate || f == FateOvertaken }

// An OrderedStep is a step in an order, or an ID that was given and selects none.
type OrderedStep struct {
	ID       string          `cbor:"1,keyasint"`
	Selected rules.Selection `cbor:"2,keyasint,omitempty"`
	Drawn    rules.Standing  `cbor:"3,keyasint"`
	Fate     Fate            `cbor:"4,keyasint,omitempty"`
	// State is the step's state after the order came to it.
	State record.StepState `cbor:"5,keyasint,omitempty"`
	// Remark is why the step is left alone, or else what to know about it.
	Remark string `cbor:"6,keyasint,omitempty"`
}

// mostNamed is how many IDs the entry among the actions names. The order itself has them all.
const mostNamed = 1000

// NewOrder returns an order with no steps, which is not stored yet.
func NewOrder(verb string) Order {
	return Order{ID: uuid.NewString(), State: OrderDrawing, Verb: verb, Counts: map[Fate]int{}, Named: map[string]int{}}
}

// Taken counts the steps that are done or to be done.
func (o *Order) Taken() int { return o.Counts[FateReady] + o.Counts[FateDone] }

// Forceable counts the steps that are left alone only for want of force.
func (o *Order) Forceable() int { return o.Counts[FateLate] + o.Counts[FateOvertaken] }

// Left counts the steps that are left alone.
func (o *Order) Left() int { return o.Forceable() + o.Counts[FateRefused] + o.Counts[FateChanged] }

// Add counts steps that have been drawn for the order.
func (o *Order) Add(steps ...OrderedStep) { o.count(steps, 1) }

// count adds each of the steps to the order's counts n times.
func (o *Order) count(steps []OrderedStep, n int) {
	for _, s := range steps {
		o.Counts[s.Fate] += n
		if s.Fate == FateDone && s.State == record.Sending {
			o.Sending += n
		}
		if s.Fate != FateDone || s.Selected == rules.ByFilter {
			continue
		}
		given := s.ID
		if s.Selected == rules.ByJob {
			given = JobOf(s.ID)
		}
		if o.Named[given] > 0 || len(o.Named) < mostNamed {
			o.Named[given] += n
		}
		if o.Named[given] <= 0 {
			delete(o.Named, given)
		}
	}
}

// Entry returns what the list of actions says of the order.
func (o *Order) Entry() Action {
	a := Action{At: o.At, By: o.By, Verb: o.Verb, Object: o.Flags, Order: o.ID}
	if a.Object == "" {
		a.Object = strings.Join(slices.Sorted(maps.Keys(o.Named)), " ")
	}
	a.Detail = flow.Plural(o.Counts[FateDone], "step")
	if o.Sending > 0 {
		a.Detail += fmt.Sprintf(", %d of them still being sent", o.Sending)
	}
	if o.Note != "" {
		a.Detail += ": " + o.Note
	}
	return a
}
