package podsecurity

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// clue is a system call that failed, taken from a container's last words. Logs can
// hold secrets, so nothing else of them is kept.
type clue struct {
	failure failure
	// subject is the path, port or capability concerned.
	subject string
}

type failure string

const (
	denied       failure = "Permission denied"
	readOnlyFS   failure = "Read-only file system"
	notPermitted failure = "Operation not permitted"
	bindDenied   failure = "bind"
)

// fileCapability is the one that binaries in images usually carry.
const fileCapability = "NET_BIND_SERVICE"

// clueReader finds clues in text.
type clueReader struct{ path, port, remark *regexp.Regexp }

func newClueReader() clueReader {
	// A path starts a word, which leaves out URLs.
	return clueReader{
		// A program that logs a failure at such a level has survived it.
		remark: regexp.MustCompile(`(?:^|[\s\["=])(?:debug|info|notice|warn|warning)(?:[:\]"]|\s\s|\s\S+=)`),
		port:   regexp.MustCompile(`(?:bind|listen)\b.*?:(\d{1,5})\b`),
		path:   regexp.MustCompile(`(?:^|[\s'"‘“=(\[` + "`" + `])(/[\w.@+-]+(?:/[\w.@+-]+)*)`),
	}
}

// read returns the clues in the order they were logged, without repeats.
func (r clueReader) read(words string) (clues []clue) {
	const most = 20
	for line := range strings.Lines(words) {
		if c, ok := r.readLine(line); ok && len(clues) < most && !slices.Contains(clues, c) {
			clues = append(clues, c)
		}
	}
	return clues
}

func (r clueReader) readLine(line string) (clue, bool) {
	lower := asciiLower(line)
	pathOf := func(f failure) string {
		at := strings.Index(lower, asciiLower(string(f)))
		return r.pathNear(line, at, at+len(f))
	}
	switch {
	case r.remark.MatchString(lower):
		return clue{}, false
	case strings.Contains(lower, "no usable temporary directory"): // Python never says why
		return clue{readOnlyFS, "/tmp"}, true
	case strings.Contains(lower, "read-only file system"):
		return clue{readOnlyFS, pathOf(readOnlyFS)}, true
	case strings.Contains(lower, "operation not permitted"):
		capability := capabilityFor(lower)
		return clue{notPermitted, capability}, capability != ""
	case !strings.Contains(lower, "permission denied"):
		return clue{}, false
	}
	if m := r.port.FindStringSubmatch(lower); m != nil {
		return clue{bindDenied, m[1]}, true
	}
	path := pathOf(denied)
	return clue{denied, path}, path != ""
}

// capabilityFor returns the capability that the call named in a line takes, or "".
func capabilityFor(line string) string {
	for _, known := range [][2]string{
		{"chown", "CHOWN"}, {"changing ownership", "CHOWN"}, {"setgid", "SETGID"}, {"setgroups", "SETGID"}, {"initgroups", "SETGID"},
		{"setuid", "SETUID"}, {"setresuid", "SETUID"}, {"failed switching to", "SETUID"}, {"chmod", "FOWNER"}, {"changing permissions", "FOWNER"},
		{"chroot", "SYS_CHROOT"}, {"icmp", "NET_RAW"}, {"ping: ", "NET_RAW"}, {"exec ", fileCapability}, {"exec: ", fileCapability},
	} {
		if strings.Contains(line, known[0]) {
			return known[1]
		}
	}
	return ""
}

// asciiLower keeps every byte in its place, which strings.ToLower does not.
func asciiLower(s string) string {
	lower := []byte(s)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return string(lower)
}

// pathNear returns the path that the system's error text in line[start:end] is about:
// C and Go put it just before, Python and Node just after. A path that stands
// further off belongs to an application's own refusal, such as "GET /admin for bob".
func (r clueReader) pathNear(line string, start, end int) string {
	const longest = 200
	// What may stand between the two: punctuation, an errno, nginx's "failed", Node's system call.
	adjacent := func(between string) bool {
		words := strings.FieldsFunc(between, func(c rune) bool { return !unicode.IsLetter(c) })
		return !slices.ContainsFunc(words, func(word string) bool {
			return !slices.Contains([]string{"failed", "open", "mkdir", "access", "scandir", "rb", "sysopen", "dir", "s"}, word)
		})
	}
	var path string
	if before := r.path.FindAllStringSubmatchIndex(line[:start], -1); len(before) > 0 {
		if m := before[len(before)-1]; adjacent(line[m[3]:start]) && !isRequest(line[:m[2]]) {
			path = line[m[2]:m[3]]
		}
	}
	if m := r.path.FindStringSubmatchIndex(line[end:]); path == "" && m != nil && adjacent(line[end:end+m[2]]) {
		path = line[end+m[2] : end+m[3]]
	}
	return strings.Clone(text.Shorten(path, longest))
}

// isRequest reports whether the text before a path makes it an HTTP path.
func isRequest(before string) bool {
	words := strings.Fields(strings.TrimRight(before, `"'`))
	return len(words) > 0 && slices.Contains([]string{"GET", "PUT", "POST", "PATCH", "DELETE", "HEAD"}, strings.TrimLeft(words[len(words)-1], `"'`))
}
