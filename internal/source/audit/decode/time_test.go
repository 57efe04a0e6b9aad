package decode

import (
	"testing"
	"time"
)

func TestTimesAsPipelinesWriteThem(t *testing.T) {
	want := time.Date(2024, 5, 6, 7, 8, 9, 123_000_000, time.UTC)
	for _, written := range []string{
		"2024-05-06T07:08:09.123000Z", "2024-05-06 07:08:09.123Z", "2024-05-06T07:08:09.123+0000", "2024-05-06 09:08:09.123+02",
		"2024-05-06 02:08:09,123 -0500", "2024-05-06 07:08:09.123", "2024-05-06 07:08:09.123 +0000 UTC", "2024-05-06 07:08:09.123 UTC",
	} {
		if got := parseTime(written); !got.Equal(want) {
			t.Errorf("%q is read as %s", written, got)
		}
	}
	if got := parseTime("yesterday at noon"); !got.IsZero() {
		t.Errorf("got %s", got)
	}
}

func FuzzTime(f *testing.F) {
	f.Add("2024-05-06 07:08:09.123 +0000 UTC")
	f.Fuzz(func(t *testing.T, written string) {
		if want, err := time.Parse(time.RFC3339, written); err == nil && !parseTime(written).Equal(want) {
			t.Errorf("%q is read as %s", written, parseTime(written))
		}
	})
}
