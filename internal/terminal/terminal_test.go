package terminal

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		`a "b" \x2d 训练`:     `a "b" \x2d 训练`,
		"\x1b[2J\r\n\t":     `\x1b[2J\r\n\t`,
		"\u009b\u202e\xff!": `\u009b\u202e\xff!`,
	} {
		if got := Escape(in); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		got := Escape(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("%q is not plain text", got)
		}
	})
}
