package flow

import (
	"context"
	"reflect"
	"time"
)

// Role is what a connector does in a flow.
type Role string

// The roles.
const (
	RoleSource    Role = "source"
	RoleProcessor Role = "processor"
	RoleTarget    Role = "target"
)

// A Connector is a Poller, Listener, Receiver, Processor, Waiter, Batcher or Target. If it is also an io.Closer, the
// engine closes it once its attempts have ended.
type Connector any

// Settings is a pointer to a connector's settings struct. Its fields carry these tags:
//
//	yaml:"host"       the key; `yaml:",inline"` on an embedded struct lifts its keys
//	doc:"…"           one or two sentences for the reference page and the schema
//	default:"22"      the default, as YAML
//	required:"true"
//	enum:"a,b,c"
//	min:"1" max:"64"  bounds of a number, duration or size, written as the value is
//
// A field is a string, bool, int, float64, time.Duration, Size, Percent, Secret, Path, Link, WaitLink,
// Template, Nester or encoding.TextUnmarshaler; or a struct, pointer, slice or string-keyed map of those. A
// pointer is nil when its key is absent. A struct that is also a TextUnmarshaler takes either a
// scalar or a mapping, as in `auth: none`. Any struct may implement Defaulter and Checker; the
// outermost may implement Traiter.
type Settings any

// A Defaulter sets defaults that a tag cannot, after the tags and before the user's keys.
type Defaulter interface {
	SetDefaults()
}

// A Checker finds what is wrong between keys, once each has decoded. It may read the local files
// that the settings name, but never uses the network.
type Checker interface {
	Check(site Site) []Problem
}

// A Problem is a fault in settings.
type Problem struct {
	// Key is the dotted path below the struct that was checked, or "" for the struct itself.
	Key string
	// Text names the cause and the mend.
	Text    string
	Warning bool
}

// A Traiter is settings that have something to tell the engine.
type Traiter interface {
	Traits() Traits
}

// An AckSwitcher is the settings of a target that waits for acks only if one of its keys says so. With
// it, `check` can name the mend for a `resend` that would do nothing.
type AckSwitcher interface {
	// AckSwitch returns the setting that turns acks on, such as "ack" and "callback".
	AckSwitch() (key, value string)
}

// Traits is what the engine and `check` must know of a connector beyond its role.
type Traits struct {
	// Workers is the default number of attempts at once. Zero means 4.
	Workers int
	// ColdWorkers, unless it is zero, stands for Workers while the partner has not answered within the last
	// second, so that one that is down sees few connections. It does not apply if the user sets `workers`.
	ColdWorkers int
	// Acks says that sends are acknowledged later, so `resend` applies.
	Acks bool
	// Wait is the rule of a Waiter. NeedsWaitKeys says that it reads WaitKeysHeader, which a connector before
	// it must set, and GivesWaitKeys that this is such a connector.
	Wait                         WaitRule
	NeedsWaitKeys, GivesWaitKeys bool
	// NeedsNoNext says that a processor has done its work even if it passes nothing on.
	NeedsNoNext bool
	// SidePaths says that the links in a processor's settings are beside `next`, and not in its place.
	SidePaths bool
	// KeepsPayload says that a processor passes the payload on unchanged, and Vets that it is a Vetter.
	KeepsPayload, Vets bool
	// Varies says that a processor makes other bytes each time that it gets the same message, so that one which
	// ComparesBytes would see no repeat after it.
	Varies, ComparesBytes bool
	// SkipsRepeats names the setting by which a processor drops a message for an earlier or a later one, or is "".
	SkipsRepeats string
	// PassesAnswer says that a target sends the partner's answer down its blue path, in place of the message.
	PassesAnswer bool
	// MayKeepEach says that an Overwriter's partner may keep what is replaced, so an outdated step is held and not superseded.
	MayKeepEach bool
	// Discards says that a target drops its messages, which is no delivery.
	Discards bool
	// Recipient is the settings that say, beside Folders, who gets a target's messages and how they tell a repeat.
	// Once it has changed, a message that may have arrived is not sent again without a person's word.
	Recipient string
	// Repeat says what repeating an interrupted attempt can do.
	Repeat Repeat
	// Poll is the time between a Poller's passes, unless it has a Schedule.
	Poll     time.Duration
	Schedule Schedule
	// Keeps says that a Poller leaves the files that it has taken, so that only their lasting keys keep them from going twice.
	Keeps bool
	// Requeues says that a source starts its failed jobs again without being asked.
	Requeues bool
	// Burst limits single sends. Only a Digester may set it.
	Burst Burst
	// Batch says when a Batcher's batches close.
	Batch BatchLimits
	// Remembers is how long the keys of a processor's Unique outputs, or of its Parts, are kept.
	Remembers time.Duration
	// Does is what `explain` says of a processor's own work, and OnRepeat of a message that has come before.
	// Both are whole sentences, or "".
	Does, OnRepeat string
	// Counters names those that a processor is known to draw from, so that a mistyped name can be told from them.
	Counters []string
	// NeedsOrder says that the result depends on which of two files arrived first.
	NeedsOrder bool
	// Tells lists the people whom this connector's messages reach.
	Tells []string
	// Claims are things that only one connector may have.
	Claims []Claim
	// Folders are those that the connector uses, on this machine or a server.
	Folders []Folder
}

// Repeat is the risk in repeating an attempt that was cut off.
type Repeat int

// The risks.
const (
	RepeatMarked  Repeat = iota // a second copy is possible, under the same operation ID
	RepeatSafe                  // no second copy: the connector finds out, or has no outside effect
	RepeatDoubles               // a second copy cannot be told from the first: on_unknown defaults to fail
)

// Burst allows Count single sends per Window. Steps beyond that wait, and go as one digest Every so often.
type Burst struct {
	Count  int
	Window time.Duration
	Every  time.Duration
}

// A Claim is reported at Key when two connectors have the same What, such as "the path /in".
type Claim struct {
	Key  string
	What string
	// SharedBy names a family of connectors that may all have it, since they tell their requests apart.
	SharedBy string
}

// A Type is a kind of connector, as named by `type:` in a flow file.
type Type struct {
	Name string
	// Doc is Markdown for the reference page; its first sentence stands alone.
	Doc  string
	Role Role
	// NewSettings returns zero settings.
	NewSettings func() Settings
	// New builds a connector from checked settings. It does no I/O.
	New func(Settings, Env) Connector
	// Synonyms are words that users may try as its name, for which `check` suggests it.
	Synonyms []string
	// DataFolder names the sub-folder of Site.Data that is the type's own, if it has one. `check` lets no
	// connector serve or poll it.
	DataFolder string
	// Troubles are the kinds that it gives to Env.Trouble.
	Troubles []TroubleKind
}

// Define declares a connector type. Its role follows from the methods of C.
func Define[S, C any](name, doc string, build func(*S, Env) C, troubles ...TroubleKind) Type {
	return Type{
		Name:        name,
		Doc:         doc,
		Role:        roleOf(reflect.TypeFor[C]()),
		NewSettings: func() Settings { return new(S) },
		New:         func(s Settings, env Env) Connector { return build(s.(*S), env) },
		Troubles:    troubles,
	}
}

// WithSynonyms returns the type with its Synonyms set.
func (t Type) WithSynonyms(words ...string) Type {
	t.Synonyms = words
	return t
}

// WithDataFolder returns the type with its DataFolder set.
func (t Type) WithDataFolder(name string) Type {
	t.DataFolder = name
	return t
}

func roleOf(t reflect.Type) Role {
	switch {
	case implements[Poller](t), implements[Listener](t), implements[Receiver](t):
		return RoleSource
	case implements[Processor](t), implements[Waiter](t), implements[Batcher](t):
		return RoleProcessor
	case implements[Target](t):
		return RoleTarget
	}
	panic(t.String() + " has no role")
}

func implements[I any](t reflect.Type) bool { return t.Implements(reflect.TypeFor[I]()) }

// A Diagnoser is a connector that `check --connect` can try without delivering or taking anything.
type Diagnoser interface {
	// Diagnose returns the stages it tried, in order, ending with the first that failed.
	Diagnose(ctx context.Context) []Stage
}

// A Stage is one part of reaching an endpoint: "name", "connection", "TLS", "host key", "login", "folder".
type Stage struct {
	Name    string   `json:"name"`
	Detail  string   `json:"detail,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// A CertificateUser is a connector whose certificates the engine watches for their end.
type CertificateUser interface {
	Certificates() []Certificate
}

// A Certificate is one that a connector depends on.
type Certificate struct {
	// Key is the setting that names it, such as "partner.certificate".
	Key      string    `json:"key"`
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"not_after"`
	// Replaced says that a successor is in force by the time of its end, which therefore raises no alert.
	Replaced bool `json:"replaced,omitempty"`
}
