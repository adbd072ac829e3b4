package rules

import "testing"

func TestCausePattern(t *testing.T) {
	for _, c := range []struct {
		first, second string
		same          bool
	}{
		{"HTTP 403", "HTTP 404", false},
		{"STOR /in/a.xml: 550 failed", "STOR /in/b.xml: 553 failed", false},
		{"exit status 2", "exit status 3", false},
		{`HTTP 422: {"error":"closed"}`, `HTTP 422: {"error": "unknown_iban"}`, false},
		{"HTTP 422: the amount is missing", "HTTP 422: the date is missing", false},
		{"HTTP 422: row 403 is not valid", "HTTP 422: row 404 is not valid", true},
		{"HTTP 422: over the limit: 450", "HTTP 422: over the limit: 12.50", true},
		{`no customer "Bolt Ltd" (request 7f3a-11)`, `no customer "Acme" (request 09bc-e2)`, true},
		{"cannot write /in/March pay.xml", "cannot write /in/b.xml", true},
		{"README is locked", "b.xml is locked", true},
		{"read tcp 10.0.0.1:50122->10.0.0.2:443: reset", "read tcp 10.0.0.1:50987->10.0.0.3:443: reset", true},
		{"ann@example.com is unknown", "bo@example.org is unknown", true},
	} {
		first, second := CausePattern(c.first, "March pay.xml", "README"), CausePattern(c.second, "b.xml")
		if (first == second) != c.same {
			t.Errorf("%q gives %q, and %q gives %q", c.first, first, c.second, second)
		}
	}
}
