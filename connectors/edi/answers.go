package edi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-flow/waybill/connectors/internal/edisyntax"
	"github.com/waybill-flow/waybill/flow"
)

// A report gathers what a partner's acknowledgment says, segment by segment.
type report struct {
	// sent is the route of what is acknowledged. The envelope gives it, so only the partner can answer.
	sent    route
	key     string
	verdict flow.Verdict
	// overall is what it says of the whole, and findings what it says of single documents.
	overall  string
	findings []*finding
	leftOut  int
	// current is the document or group that the segments are about.
	current *finding
	// rejectsSome says that it rejects a part, whatever it says of the whole.
	rejectsSome bool
	// defersSome says that it has only received a part.
	defersSome bool
	// accepted is the count of documents in AK9.
	accepted int
	// named are the control numbers of the documents that it speaks of.
	named []string
	fault string
}

// A finding is what is said of one document or group.
type finding struct {
	subject, verdict string
	details          []string
}

// These bound the words of one answer. The acknowledgment itself is kept as the receipt.
const (
	mostFindings = 10
	mostDetails  = 6
)

// readAnswer fails as Rejected if the acknowledgment does not say what it is about, or what it decides.
func (c *copier) readAnswer(i *interchange, d document) (flow.Answer, error) {
	r := &report{sent: i.back()}
	take := r.takeX12
	if i.standard == edifact {
		take = r.takeEDIFACT
	}
	err := c.each(i, d, func(s *edisyntax.Segment) error {
		take(s.Values())
		return nil
	})
	r.begin("")
	switch {
	case err != nil:
		return flow.Answer{}, err
	case r.fault != "":
		return flow.Answer{}, flow.Fail(flow.Rejected, "%s", r.fault)
	case r.key == "" || r.verdict == "":
		return flow.Answer{}, flow.Fail(flow.Rejected, "it lacks its %s", i.standard.pick("AK1 or AK9", "UCI"))
	case r.rejectsSome && r.verdict != flow.AnswerRefuses:
		r.verdict, r.overall = flow.AnswerRefuses, "not all of it is accepted"
	case r.defersSome && r.verdict == flow.AnswerAccepts:
		r.verdict, r.overall = flow.AnswerPends, "a part of it is received, and not yet checked"
	case r.verdict == flow.AnswerAccepts && len(r.findings) > 0:
		r.overall = cmp.Or(r.overall, "accepted with errors")
	}
	return flow.Answer{
		Key: i.marked(r.key), Verdict: r.verdict, Reason: r.reason(), Documents: r.accepted, Numbers: flow.NewDocumentNumbers(r.named),
	}, nil
}

func (r *report) reason() string {
	parts := []string{r.overall}
	for _, f := range r.findings {
		text := f.subject + " is " + cmp.Or(f.verdict, "noted")
		if len(f.details) > 0 {
			text += ": " + strings.Join(f.details, ", ")
		}
		parts = append(parts, text)
	}
	if r.leftOut > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", r.leftOut))
	}
	return strings.TrimPrefix(strings.Join(parts, "; "), "; ")
}

// begin keeps the current finding if it says anything, and starts the next.
func (r *report) begin(subject string) {
	switch f := r.current; {
	case f == nil || f.verdict == "" && len(f.details) == 0:
	case len(r.findings) < mostFindings:
		r.findings = append(r.findings, f)
	default:
		r.leftOut++
	}
	r.current = &finding{subject: cmp.Or(subject, "a document")}
}

func (r *report) detail(texts ...string) {
	if r.current == nil {
		r.begin("")
	}
	for _, text := range texts {
		if text != "" && len(r.current.details) < mostDetails {
			r.current.details = append(r.current.details, text)
		}
	}
}

func (r *report) about(key string) {
	if r.key != "" {
		r.fault = "it is about more than one envelope"
	}
	r.key = key
}

func (r *report) takeX12(v edisyntax.Values) {
	switch v.Tag() {
	case "TA1":
		r.about(r.sent.interchangeKey(v.Text(1)))
		r.verdict, r.overall = flow.AnswerRefuses, withCodes("a TA1 rejects the interchange", interchangeErrors.words(v.Text(5)))
		if v.Text(4) != "R" {
			r.fault = fmt.Sprintf("TA104 has the unknown code %q", short(v.Text(4)))
		}
	case "AK1":
		r.about(r.sent.groupKey(v.Text(1), v.Text(2)))
	case "AK2":
		r.named = append(r.named, v.Text(2))
		r.begin(short(v.Text(1)) + " " + short(v.Text(2)))
	case "AK3", "IK3":
		r.detail(withCodes(fmt.Sprintf("%s at segment %s", short(v.Text(1)), short(v.Text(2))), segmentErrors.words(v.Text(4))))
	case "AK4", "IK4":
		element := "element " + short(v.Text(1))
		if bad := v.Text(4); bad != "" {
			element += fmt.Sprintf(" %q", short(bad))
		}
		r.detail(withCodes(element, elementErrors.words(v.Text(3))))
	case "AK5", "IK5":
		r.detail(documentErrors.wordsFrom(v, 2)...)
		switch v.Text(1) {
		case "A":
		case "E":
			r.current.verdict = "accepted with errors"
		default:
			r.current.verdict, r.rejectsSome = "rejected", true
		}
	case "AK9":
		r.takeAK9(v)
	}
}

func (r *report) takeAK9(v edisyntax.Values) {
	received, _ := strconv.Atoi(v.Text(3)) // without it, the code alone decides
	accepted, err := strconv.Atoi(v.Text(4))
	r.accepted = received // it cannot accept more
	if err == nil {
		r.accepted = min(accepted, cmp.Or(received, accepted))
		r.rejectsSome = r.rejectsSome || accepted < max(received, 1)
	}
	switch code := v.Text(1); code {
	case "A":
		r.verdict = flow.AnswerAccepts
	case "E":
		r.verdict, r.overall = flow.AnswerAccepts, "accepted with errors"
	case "P":
		r.verdict, r.overall = flow.AnswerRefuses, fmt.Sprintf("only %d of %s accepted", accepted, flow.Plural(received, "document"))
	case "R", "M", "W", "X":
		r.verdict, r.overall = flow.AnswerRefuses, "the group is rejected"
	default:
		r.fault = fmt.Sprintf("AK901 has the unknown code %q", short(code))
	}
	r.overall = withCodes(r.overall, groupErrors.wordsFrom(v, 5)...)
}

// actions are the codes of element 0083. Only 4, 7 and 8 are still in the standard.
var actions = map[string]flow.Verdict{
	"1": flow.AnswerAccepts, "2": flow.AnswerAccepts, "7": flow.AnswerAccepts,
	"3": flow.AnswerRefuses, "4": flow.AnswerRefuses, "6": flow.AnswerRefuses,
	"5": flow.AnswerPends, "8": flow.AnswerPends,
}

func (r *report) takeEDIFACT(v edisyntax.Values) {
	switch v.Tag() {
	case "UCI":
		r.takeUCI(v)
	case "UCF":
		r.takePart("group "+short(v.Text(1)), v, 4)
	case "UCM":
		r.named = append(r.named, v.Text(1))
		r.takePart(short(v.Text(2))+" "+short(v.Text(1)), v, 3)
	case "UCS":
		r.detail(withCodes("segment "+short(v.Text(1)), syntaxErrors.words(v.Text(2))))
	case "UCD":
		r.detail(withCodes("element "+short(v.Text(2)), syntaxErrors.words(v.Text(1))))
	}
}

func (r *report) takeUCI(v edisyntax.Values) {
	r.about(r.sent.interchangeKey(v.Text(1)))
	// Some partners write the two in the order of their own envelope.
	if named := []string{v.Text(2), v.Text(3)}; !slices.Contains(named, r.sent.from.id) || !slices.Contains(named, r.sent.to.id) {
		r.fault = fmt.Sprintf("UCI is about an interchange from %s to %s", short(v.Text(2)), short(v.Text(3)))
	}
	r.verdict = actions[v.Text(4)]
	switch problem := syntaxProblem(v, 5); {
	case r.verdict == "":
		r.fault = fmt.Sprintf("UCI has the unknown action %q", short(v.Text(4)))
	case r.verdict == flow.AnswerRefuses:
		r.overall = withCodes("the interchange is rejected", problem)
	case r.verdict == flow.AnswerPends:
		r.overall = "the interchange is received, and not yet checked"
	case problem != "" || v.Text(4) == "2":
		r.overall = withCodes("accepted with errors", problem)
	}
}

func (r *report) takePart(subject string, v edisyntax.Values, actionAt int) {
	r.begin(subject)
	r.detail(syntaxProblem(v, actionAt+1))
	switch actions[v.Text(actionAt)] {
	case flow.AnswerAccepts:
	case flow.AnswerPends:
		r.defersSome = true
	default:
		r.current.verdict, r.rejectsSome = "rejected", true
	}
}

// syntaxProblem words an error code with the tag that follows it.
func syntaxProblem(v edisyntax.Values, position int) string {
	words := syntaxErrors.words(v.Text(position))
	if tag := v.Text(position + 1); tag != "" && words != "" {
		return words + " in " + short(tag)
	}
	return words
}

func withCodes(text string, codes ...string) string {
	joined := strings.Join(codes, ", ")
	if text == "" || joined == "" {
		return text + joined
	}
	return text + ": " + joined
}
