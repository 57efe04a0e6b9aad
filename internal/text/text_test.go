package text

import (
	"strings"
	"testing"
	"time"
)

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		"plain é":        "plain é",
		"a\nb\x1b[31m":   `a\nb\x1b[31m`,
		"\u202eevil\x9b": `\u202eevil` + "\ufffd",
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestWording(t *testing.T) {
	for got, want := range map[string]string{
		Duration(17 * time.Second):                      "17 seconds",
		Duration(49 * time.Hour):                        "2 days",
		List(strings.Fields("a b c d e f g")):           "a, b, c, d, e and 2 more",
		Shorten("start of it and the end", 10):          "start … e end",
		string(Decode([]byte("\xff\xfeh\x00i\x00"))):    "hi",
		string(Decode([]byte("\xef\xbb\xbfwith mark"))): "with mark",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
