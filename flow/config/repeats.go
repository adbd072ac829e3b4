package config

// checkComparisons finds a connector that knows repeats by their bytes, where no two files have the same.
func (l *loader) checkComparisons() {
	for _, maker := range l.connectors {
		if !maker.Traits.Varies {
			continue
		}
		reached := reach(maker.blueSuccessors(), unchangedTo)
		for _, c := range l.connectors {
			if reached[c] && c.Traits.ComparesBytes {
				l.Errorf(c.Place, "%s would never see a repeat, since %s makes other bytes each time; give it a key, or put it before %[2]s", c.Address, maker.Address)
			}
		}
	}
}
