package dump

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Only a must-gather has the kubelet's time before each line. Elsewhere the program's own must do.
var (
	dateTime = regexp.MustCompile(`(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?)(Z|[+-]\d\d:?\d\d)?`)
	klogTime = regexp.MustCompile(`^[IWEF](\d{4} \d\d:\d\d:\d\d\.\d+) `)
	zapTime  = regexp.MustCompile(`"ts":(\d{10}(?:\.\d+)?)[,}]`)
)

// timeOf returns the time that a line starts with, or zero. It takes one without a zone for UTC, as containers have it.
func timeOf(line string, about time.Time) time.Time {
	const searched = 120
	line = line[:min(len(line), searched)]
	if m := klogTime.FindStringSubmatch(line); m != nil { // which has no year
		at, _ := time.Parse("20060102 15:04:05", strconv.Itoa(about.UTC().Year())+m[1])
		if at.After(about.AddDate(0, 6, 0)) {
			return at.AddDate(-1, 0, 0)
		}
		return at
	}
	if m := zapTime.FindStringSubmatch(line); m != nil {
		seconds, _ := strconv.ParseFloat(m[1], 64)
		return time.UnixMilli(int64(seconds * 1000)).UTC()
	}
	if m := dateTime.FindStringSubmatch(line); m != nil {
		at, _ := time.Parse("20060102 15:04:05Z0700", m[1]+m[2]+m[3]+" "+m[4]+cmp.Or(strings.ReplaceAll(m[5], ":", ""), "Z"))
		return at
	}
	return time.Time{}
}

func withoutKubeletTime(line string) string {
	const kubeletLength = len("2006-01-02T15:04:05.000000000Z")
	stamp, rest, _ := strings.Cut(line, " ")
	if _, err := time.Parse(time.RFC3339, stamp); err == nil && len(stamp) >= kubeletLength {
		return rest
	}
	return line
}
