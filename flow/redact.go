package flow

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// NewRedactor returns a replacer that masks the secrets, also where a partner echoes them back
// escaped. It passes over those under four bytes, which would garble every text.
func NewRedactor(secrets []Secret) *strings.Replacer {
	var forms []string
	for _, secret := range secrets {
		if text := secret.Reveal(); len(text) >= 4 {
			forms = append(forms, text, url.QueryEscape(text), url.PathEscape(text))
		}
	}
	// Longest first, so that a secret that starts with another is masked whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, masked)
	}
	return strings.NewReplacer(pairs...)
}
