package expression

import (
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"path"
	"strings"
	"unsafe"

	"github.com/waybill-flow/waybill/connectors/internal/xmlpath"
	"github.com/waybill-flow/waybill/flow"
)

// facts are the names that need no reading of the payload. The binder knows the others.
type facts struct {
	Name   string            `expr:"name"`
	Stem   string            `expr:"stem"`
	Ext    string            `expr:"ext"`
	Size   int64             `expr:"size"`
	Header map[string]string `expr:"header"`
	Item   any               `expr:"item"`
	Report bool              `expr:"report"`
	Error  throw             `expr:"error"`

	KiB, MiB, GiB int64

	Scope *Scope `expr:"_scope"`
}

const factNames = "name, stem, ext, size, header, item, text, json, xpath(), edi(), capture(), report, " +
	"error.class, error.cause, error.connector, error.attempts, error.hint and error.unknown"

// A throw is empty on a blue path.
type throw struct {
	Class     string `expr:"class"`
	Cause     string `expr:"cause"`
	Connector string `expr:"connector"`
	Attempts  int    `expr:"attempts"`
	Hint      string `expr:"hint"`
	Unknown   bool   `expr:"unknown"`
}

// smallPayload is the size up to which a payload is parsed whole and once. Of a larger one, each
// expression reads only what it needs.
const smallPayload = 256 << 10

// A Scope is one message as expressions see it. It reads the payload only if they ask for it. It is not
// for concurrent use, and a goroutine must close one before it uses another.
type Scope struct {
	ctx     context.Context
	message flow.Message
	facts   facts
	// status is that of an answer.
	status   int
	isAnswer bool
	// wantsSole says that an XPath or a capture must not match different texts, and that JSON must be one value.
	wantsSole bool
	memory    memory
	// fault is an error of the store or the context, for which the message is not to blame.
	fault error

	// These hold what has been read.
	hasRead   bool
	hasItem   bool
	wholeText *string
	wholeJSON *any
	wholeXML  *xmlpath.Document
	jsonRoot  *jsonPart
	// found and partsOfJSON are what has been picked from a large payload.
	found       map[string]string
	partsOfJSON map[string]any
	// order holds the names of each object's members, in the order in which they were written.
	order map[unsafe.Pointer][]string
}

// NewScope returns the scope for the expressions of one attempt. It must be closed.
func NewScope(ctx context.Context, m flow.Message) *Scope {
	s := &Scope{ctx: ctx, message: m}
	ext := path.Ext(m.Name)
	s.facts = facts{
		Name: m.Name, Stem: strings.TrimSuffix(m.Name, ext), Ext: ext, Size: m.Payload.Size(),
		Header: m.Header, Report: m.Report, KiB: 1 << 10, MiB: 1 << 20, GiB: 1 << 30, Scope: s,
	}
	if e := m.Error; e != nil {
		s.facts.Error = throw{string(e.Class), e.Cause, string(e.Connector), e.Attempts, e.Advice().String(), e.Unknown}
	}
	return s
}

// SetHeader has later expressions see other headers.
func (s *Scope) SetHeader(header flow.Header) { s.facts.Header, s.message.Header = header, header }

// Close lets other attempts have the memory. Close a scope before waiting for a partner. It may be called twice.
func (s *Scope) Close() { s.memory.close() }

const mendHint = "If the message is sound, mend the expression."

func (s *Scope) failure(what string, err error) error {
	if s.fault != nil {
		return s.fault
	}
	hint := mendHint
	if s.memory.exceeded {
		hint = "Split the file first, or ask for a single value of it."
	}
	return flow.Fail(flow.Rejected, "%s: %v", what, err).WithHint("%s", hint).ThenRetry()
}

func (s *Scope) isSmall() bool { return s.message.Payload.Size() <= smallPayload }

// charset returns the character set that the message's Content-Type names, or "".
func (s *Scope) charset() string {
	contentType := s.message.Header["Content-Type"]
	if !strings.Contains(contentType, ";") {
		return ""
	}
	_, parameters, _ := mime.ParseMediaType(contentType) // a broken one names none
	return parameters["charset"]
}

func (s *Scope) loadItem() error {
	m := s.message
	if s.hasItem || m.Item == nil || m.Item.Format == flow.ItemOpaque {
		return nil
	}
	err := s.read(m.ItemData, func(data io.Reader) (err error) {
		switch m.Item.Format {
		case flow.ItemJSON:
			s.facts.Item, err = s.decodeJSON(data, nil)
		case flow.ItemText:
			s.facts.Item, err = s.readAll(data)
		default:
			s.facts.Item, err = s.decodeItem()
		}
		return err
	})
	s.hasItem = err == nil
	return err
}

// decodedPerByte is about the most that a byte of an XML item takes once decoded, as in <a/><a/>….
const decodedPerByte = 48

func (s *Scope) decodeItem() (any, error) {
	if err := s.hold(decodedPerByte * int(s.message.ItemData.Size())); err != nil {
		return nil, err
	}
	value, err := s.message.ItemValue()
	if _, unreadable := errors.AsType[*flow.Failure](err); unreadable {
		s.fault = err
	}
	return value, err
}

// read hands a payload to use. Its errors are kept apart, since parsers hide or reword them.
func (s *Scope) read(p flow.Payload, use func(io.Reader) error) error {
	payload, err := p.Open()
	if err != nil {
		s.fault = err
		return err
	}
	defer payload.Close()
	s.hasRead = true
	return use(watchedReader{payload, s})
}

// HasRead says that an expression has looked into the message.
func (s *Scope) HasRead() bool { return s.hasRead }

type watchedReader struct {
	payload io.Reader
	scope   *Scope
}

func (r watchedReader) Read(p []byte) (n int, err error) {
	err = cmp.Or(r.scope.fault, r.scope.ctx.Err())
	if err == nil {
		n, err = r.payload.Read(p)
	}
	if err != nil && !atEnd(err) {
		r.scope.fault = err
		err = errUnreadable
	}
	return n, err
}

var errUnreadable = errors.New("cannot read the payload")

// atEnd tells the end of a payload from a failure that wraps io.EOF.
func atEnd(err error) bool { return err == io.EOF } //nolint:errorlint // see above
