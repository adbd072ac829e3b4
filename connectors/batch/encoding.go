package batch

import (
	"bufio"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/waybill-flow/waybill/flow"
)

// encodingOf is flow.Member.Encoding for text. No reader could make sense of a file that is in UTF-8 only in part.
func encodingOf(m flow.Message) (encoding string, err error) {
	err = withContent(m, func(content io.Reader) error {
		for text := bufio.NewReader(content); ; {
			r, size, err := text.ReadRune()
			switch {
			case errors.Is(err, io.EOF):
				return nil
			case err != nil:
				return err
			case r == utf8.RuneError && size == 1:
				encoding = "text that is not UTF-8"
				return nil
			case size > 1:
				encoding = "text in UTF-8"
			}
		}
	})
	return encoding, err
}
