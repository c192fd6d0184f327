// Package terminal keeps other people's text from acting on a terminal or a label.
package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape writes control characters, direction marks and bytes that are not UTF-8 as Go's
// escapes, and leaves the rest as it is.
func Escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if r == utf8.RuneError || !strconv.IsPrint(r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		s = s[size:]
	}
	return out.String()
}
