package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/waybill-flow/waybill/flow/record"
)

var (
	// quotedValue is a value within a sentence, as in: no customer "Bolt Ltd". The strings of JSON are not.
	quotedValue = regexp.MustCompile(`(\pL) ("[^"]*"|'[^']*'|“[^”]*”)`)
	// causeWord is a word, a number, a path or an address, with the colon that may follow it.
	causeWord = regexp.MustCompile(`[\pL\pN\pM_/\\]+([-.@%+=?&~]+[\pL\pN\pM_/\\]+)*:?`)
	// replyCode is as in HTTP, FTP and SMTP.
	replyCode = regexp.MustCompile(`^([2-5]\d\d|[245]\.\d{1,3}\.\d{1,3})$`)
	// statusWords come before a number that says what went wrong.
	statusWords = []string{"http", "status", "code", "answered", "errno", "sqlstate"}
)

// CausePattern is what failures for one cause have in common: their words, without the names and numbers
// that vary from file to file. Statuses such as 403 stay. names are those of the file.
func CausePattern(cause string, names ...string) string {
	for _, name := range names {
		if strings.Contains(name, " ") { // it would not be one word
			cause = strings.NewReplacer(name, "/", path.Base(name), "/").Replace(cause)
		}
	}
	cause = quotedValue.ReplaceAllString(cause, "$1")
	var kept []string
	previous, hasStatus := ":", false
	for _, found := range causeWord.FindAllString(cause, -1) {
		word := strings.TrimSuffix(found, ":")
		opensClause := strings.HasSuffix(previous, ":")
		isStatus := slices.Contains(statusWords, previous) && len(word) <= 5 || opensClause && !hasStatus && replyCode.MatchString(word)
		if isStatus || !varies(word) && !slices.Contains(names, word) {
			kept = append(kept, strings.ToLower(word))
		}
		previous, hasStatus = strings.ToLower(found), hasStatus || isStatus
	}
	return strings.Join(kept, " ")
}

// varies says that a word is a number, a letter, an ID, a path, an address or the name of a file.
func varies(word string) bool {
	return len(word) == 1 || strings.ContainsAny(word, `/\@.%`) || strings.ContainsFunc(word, unicode.IsDigit)
}

// PatternOf is the CausePattern of a step that has a failure. file is the name of its job.
func PatternOf(s *record.Step, file string) string {
	n := s.Notice(record.NoticeThrown)
	n.File = file
	return CausePattern(s.Failure.Cause, n.Names()...)
}
