package record

import (
	"strings"
	"time"

	"github.com/waybill-flow/waybill/flow"
)

// NoticeType says what the global alert sink is being told.
type NoticeType string

// The notice types.
const (
	NoticeThrown   NoticeType = "thrown"   // a step threw; after a manual retry it may throw again
	NoticeKeptOut  NoticeType = "kept_out" // the same at a connector with alerts: false
	NoticeMended   NoticeType = "mended"   // a step that had thrown is delivered, canceled or superseded
	NoticeTold     NoticeType = "told"     // a step on a red path has mailed about the throw
	NoticeBack     NoticeType = "back"     // a connector that was down has answered a probe
	NoticeRaised   NoticeType = "raised"   // a condition opened
	NoticeCleared  NoticeType = "cleared"  // it ended
	NoticeReported NoticeType = "reported" // something happened once, such as a refused inbound message
)

// The kinds of condition that the engine raises. Connectors add their own.
const (
	ConditionSlow        = "slow"        // steps are unfinished past warn_after
	ConditionParked      = "parked"      // steps wait at a connector that is gone
	ConditionUnusable    = "unusable"    // a connector cannot start, for want of a usable file or a variable
	ConditionStranded    = "stranded"    // uploads that are not jobs yet wait at a source that is gone
	ConditionDiffers     = "differs"     // nodes have other settings for one connector
	ConditionDisk        = "disk"        // the data folder's disk is filling
	ConditionStore       = "store"       // the store cannot be read or written
	ConditionWentBack    = "went_back"   // the store has lost commits, and no operator has reconciled that
	ConditionCertificate = "certificate" // a certificate ends within 30 days
	ConditionReload      = "reload"      // the flow file did not load
	ConditionListen      = "listen"      // a source cannot serve its port
	ConditionPoll        = "poll"        // a source cannot list
	ConditionStuck       = "stuck"       // a pass goes on although it has been told to end
	ConditionMissed      = "missed"      // a scheduled pass was missed, and is too late to make up
	ConditionLease       = "lease"       // another node polls a source's folder for another source
	ConditionTend        = "tend"        // a source cannot keep its error folder
)

// CertificateCondition is the kind of the condition about one certificate, which id tells from others.
func CertificateCondition(id string) string { return ConditionCertificate + ":" + id }

// CertificateOf is the inverse. Store format 1 has conditions about certificates without an id.
func CertificateOf(kind string) (id string, ok bool) {
	name, id, _ := strings.Cut(kind, ":")
	return id, name == ConditionCertificate
}

// ChangesFailure says that a step has thrown, or is mended.
func (t NoticeType) ChangesFailure() bool {
	return t == NoticeThrown || t == NoticeKeptOut || t == NoticeMended
}

// The engine's own kinds of report.
const (
	ReportNode      = "node"       // a node has died
	ReportClock     = "clock"      // the clock has jumped
	ReportForgotten = "forgotten"  // a connector that remembered something is gone, and may have been renamed
	ReportLateAck   = "late-ack"   // an ack says the opposite of what has been acted on
	ReportLeftAside = "left-aside" // a source is gone before it has cleared away the files that it set aside
)

// A Notice is a pending alert. It is stored in the transaction that gave rise to it.
type Notice struct {
	// Seq is the store's order.
	Seq  int64      `cbor:"-"`
	At   time.Time  `cbor:"1,keyasint"`
	Type NoticeType `cbor:"2,keyasint"`
	// Connector is an ID, or "" for trouble of the whole engine.
	Connector flow.ConnectorID `cbor:"3,keyasint,omitempty"`
	// Kind names the condition or report. It is "" for a step.
	Kind    string       `cbor:"4,keyasint,omitempty"`
	Failure flow.Failure `cbor:"5,keyasint"`

	Name     string    `cbor:"6,keyasint,omitempty"`
	Job      string    `cbor:"7,keyasint,omitempty"`
	Step     string    `cbor:"8,keyasint,omitempty"`
	Via      Via       `cbor:"9,keyasint,omitempty"`
	State    StepState `cbor:"10,keyasint,omitempty"`
	Attempts int       `cbor:"11,keyasint,omitempty"`
	// News says that an open condition has a file or a cause that it did not have before.
	News bool `cbor:"13,keyasint,omitempty"`
	// Item is set for a part of File, and DeliveredTo for a step that follows a delivery to that connector.
	Item        *flow.Item       `cbor:"30,keyasint,omitempty"`
	File        string           `cbor:"31,keyasint,omitempty"`
	DeliveredTo flow.ConnectorID `cbor:"32,keyasint,omitempty"`
	// Throwers are the steps whose failures this one carries: that of its red path, or those of a job's report.
	Throwers []string `cbor:"36,keyasint,omitempty"`
	// Ends is the end of a certificate, and Users are the connectors that depend on it.
	Ends  time.Time      `cbor:"33,keyasint,omitzero"`
	Users []flow.Address `cbor:"35,keyasint,omitempty"`
	// Node is the one that raised a condition, where several share a store.
	Node string `cbor:"12,keyasint,omitempty"`
	// Local says that the condition is that node's own. It is open for as long as any node has it.
	Local bool `cbor:"20,keyasint,omitempty"`
}

// Notice returns a notice about the step as it stands.
func (s *Step) Notice(t NoticeType) Notice {
	n := Notice{Type: t, Connector: s.ConnectorID, Name: s.Name, Job: s.Job, Step: s.ID, Via: s.Via, State: s.State, Attempts: s.Tries, Item: s.Item}
	if s.Error != nil {
		n.Throwers = append([]string{s.Error.Step}, s.AlsoReports...)
	}
	if s.Failure != nil {
		n.Failure = *s.Failure
	}
	return n
}

// Title names the notice's file or item to people.
func (n Notice) Title() string { return n.Item.Title(n.Name, n.File) }

// Names returns all by which a cause may name the notice's file or item.
func (n Notice) Names() []string {
	if n.Item == nil {
		return []string{n.Name}
	}
	return []string{n.Name, n.File, n.Item.Key}
}
