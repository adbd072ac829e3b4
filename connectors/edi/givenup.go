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

func (u *unwrapping) givenUpBy(earlier flow.EarlierCopy) givenUp {
	names, known := u.givenUp[earlier.Step]
	if !known {
		names = givenUp{}
		for _, header := range earlier.GivenUp {
			names[nameIn(header)] = true
		}
		u.givenUp[earlier.Step] = names
	}
	return names
}

// isWanting says that every earlier copy has given a document up.
func (u *unwrapping) isWanting(d documentName, earlier flow.EarlierPart) bool {
	for _, c := range earlier.Copies {
		if g := u.givenUpBy(c); !g[d] && !g[d.whole()] && !g[documentName{}] {
			return false
		}
	}
	return len(earlier.Copies) > 0
}

func (u *unwrapping) passesAnyWanting(i *interchange, earlier flow.EarlierPart) bool {
	for _, d := range i.sound() {
		if u.passes(i, d) && u.isWanting(i.nameOf(d), earlier) {
			return true
		}
	}
	return false
}

// passOnlyWanting marks the other documents of a repeat as having passed before.
func (u *unwrapping) passOnlyWanting(i *interchange, earlier flow.EarlierPart) {
	for _, g := range i.groups {
		for n, d := range g.documents {
			if g.fault == nil && d.fault == nil && u.passes(i, d) && !u.isWanting(i.nameOf(d), earlier) {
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
		if a.refusal != nil || a.repeats != "" || a.fault != nil {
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
