package edi

import "github.com/waybill-flow/waybill/flow"

// A documentName tells a document from the others in its file, as its headers do. One without a number stands for
// a whole interchange, and the zero one for the whole file.
type documentName struct{ sender, interchange, kind, number string }

func (i *interchange) nameOf(d document) documentName {
	return documentName{i.from.String(), short(i.number), short(d.name), short(d.number)}
}

func nameIn(header flow.Header) documentName {
	name := documentName{sender: header["Edi-Sender"], interchange: header["Edi-Interchange"]}
	if number := header["Edi-Number"]; number != "" {
		name.kind, name.number = header["Edi-Type"], number
	}
	return name
}

func (d documentName) whole() documentName {
	return documentName{sender: d.sender, interchange: d.interchange}
}

// givenUp are the documents that earlier copies have passed on, and that may never be delivered from there.
type givenUp struct {
	names map[documentName]bool
	steps map[string]bool
}

func (g *givenUp) add(earlier []flow.EarlierPart) {
	if g.names == nil {
		g.names, g.steps = map[documentName]bool{}, map[string]bool{}
	}
	for _, part := range earlier {
		for step, outputs := range part.GivenUp {
			if g.steps[step] {
				continue
			}
			g.steps[step] = true
			for _, header := range outputs {
				g.names[nameIn(header)] = true
			}
		}
	}
}

func (g *givenUp) has(d documentName) bool {
	return g.names[d] || g.names[d.whole()] || g.names[documentName{}]
}

func (u *unwrapping) passesGivenUp(i *interchange) bool {
	for _, d := range i.sound() {
		if u.passes(i, d) && u.givenUp.has(i.nameOf(d)) {
			return true
		}
	}
	return false
}

// passOnlyGivenUp marks the other documents of a repeat as having passed before.
func (u *unwrapping) passOnlyGivenUp(i *interchange) {
	for _, g := range i.groups {
		for n, d := range g.documents {
			if u.passes(i, d) && !u.givenUp.has(i.nameOf(d)) {
				g.documents[n].passedBefore = true
				u.passedBefore++
			}
		}
	}
}

// takeover judges an output of an earlier copy by what this one has passed on.
func (u *unwrapping) takeover(earlier flow.Header) flow.Takeover {
	if u.takeovers == nil {
		u.takeovers = u.findTakeovers()
	}
	name := nameIn(earlier)
	if t, known := u.takeovers[name]; known {
		return t
	}
	if _, passed := u.takeovers[name.whole()]; passed {
		return flow.OutputIsInDoubt
	}
	return flow.OutputStands
}

func (u *unwrapping) findTakeovers() map[documentName]flow.Takeover {
	found := map[documentName]flow.Takeover{}
	for _, a := range u.arrivals {
		if a.refusal != nil || a.repeats != "" {
			continue
		}
		whole := documentName{sender: a.from.String(), interchange: short(a.number)}
		found[whole] = flow.OutputIsBrought
		for _, d := range a.sound() {
			if d.passedBefore {
				found[a.nameOf(d)], found[whole] = flow.OutputStands, flow.OutputStands
			} else if _, taken := found[a.nameOf(d)]; !taken { // two groups may have the same numbers
				found[a.nameOf(d)] = flow.OutputIsBrought
			}
		}
	}
	return found
}
