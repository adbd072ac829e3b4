package edi

import "github.com/waybill-flow/waybill/flow"

// A documentName tells a document from the others in its file, as its headers do. One without a number stands for
// a whole interchange, and the zero one for the whole file.
type documentName struct{ sender, interchange, kind, number string }

func (i *interchange) nameOf(d document) documentName {
	return documentName{i.from.String(), short(i.number), short(d.name), short(d.number)}
}

// givenUp are the documents that an earlier copy has passed on, and that may never be delivered from there.
type givenUp map[documentName]bool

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

func givenUpIn(earlier flow.EarlierPart) givenUp {
	names := givenUp{}
	for _, header := range earlier.GivenUp {
		names[nameIn(header)] = true
	}
	return names
}

func (g givenUp) has(d documentName) bool { return g[d] || g[d.whole()] || g[documentName{}] }

func (u *unwrapping) passesAnyOf(i *interchange, wanted givenUp) bool {
	for _, d := range i.sound() {
		if u.passes(i, d) && wanted.has(i.nameOf(d)) {
			return true
		}
	}
	return false
}

// passOnly marks the other documents of a repeat as having passed before.
func (u *unwrapping) passOnly(i *interchange, wanted givenUp) {
	for _, g := range i.groups {
		for n, d := range g.documents {
			if g.fault == nil && d.fault == nil && u.passes(i, d) && !wanted.has(i.nameOf(d)) {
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
		return flow.OutputIsDisplaced
	}
	return flow.OutputIsUnrelated
}

func (u *unwrapping) findTakeovers() map[documentName]flow.Takeover {
	found := map[documentName]flow.Takeover{}
	for _, a := range u.arrivals {
		if a.refusal != nil || a.repeats != "" {
			continue
		}
		whole := documentName{sender: a.from.String(), interchange: short(a.number)}
		found[whole] = flow.OutputIsDisplaced
		for _, d := range a.sound() {
			if d.passedBefore {
				found[a.nameOf(d)], found[whole] = flow.OutputIsReliedOn, flow.OutputIsReliedOn
			}
		}
	}
	return found
}
