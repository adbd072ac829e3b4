package main

import (
	"fmt"
	"net/http"
	"testing"
)

func TestAUserWhoIsPutBackMustLogInAgain(t *testing.T) {
	s := newConsole(t, smallFlows)
	file := s.read("flows.yaml")
	restart := func() {
		s.stop()
		s.start()
	}
	for _, c := range []struct {
		olga, with string
		apply      func()
	}{
		{`.*username: olga.*\n`, "", s.reload},
		{`.*username: olga.*\n`, "", restart},
		{`operator, password_hash: "[^"]*"`, fmt.Sprintf("operator, password_hash: %q", passwordHash()), s.reload},
	} {
		olga, vic := s.as("olga"), s.as("vic")
		s.edit(c.olga, c.with)
		c.apply()
		s.write("flows.yaml", file)
		s.reload()
		olga.get("/").is(http.StatusOK, "/login")
		vic.get("/").is(http.StatusOK, "/")
	}
	s.as("olga")
}
