package podsecurity

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// clue is a system call that failed, taken from a container's log or termination message. Logs can
// hold secrets, so nothing else of them is kept.
type clue struct {
	failure failure
	// subject is the path, port or capability concerned, or empty if the text does not name it.
	subject string
}

type failure string

const (
	denied       failure = "Permission denied"
	readOnlyFS   failure = "Read-only file system"
	notPermitted failure = "Operation not permitted"
	bindDenied   failure = "bind"

	// These are the runtime's, before the container's own process runs.
	cannotEnter   failure = "enter"
	cannotExecute failure = "execute"
	cannotMount   failure = "mount"
)

// bindCapability allows low ports. It is the one that binaries in images usually carry.
const bindCapability = "NET_BIND_SERVICE"

var (
	// A program that logs a failure at such a level has survived it.
	remarkPattern = regexp.MustCompile(`(?:^|[\s\["=])(?:debug|info|notice|warn|warning)(?:[:\]"]|\s\s|\s\S+=)`)
	// Python and .NET say this, and not why, when they cannot make a file in /tmp.
	noTemporaryFile = regexp.MustCompile(`no usable temporary directory|failed to create coreclr, hresult: 0x(?:8007000e|80004005)`)
	bindPattern     = regexp.MustCompile(`\b(?:bind|bindexception|listen)\b`)
	// It starts at the verb, since a time or a source position may stand before that.
	portPattern = regexp.MustCompile(`(?:bind|listen).*?(?::|\bport )(\d{1,5})\b`)
	// A path starts a word, which leaves out URLs.
	pathPattern = regexp.MustCompile(`(?:^|[\s'"‘“=(\[` + "`" + `])(` + pathExpression + `)`)

	enterPattern   = regexp.MustCompile(`chdir to cwd \(\\?"(` + pathExpression + `).*permission denied`)
	executePattern = regexp.MustCompile(`exec: \\?"(` + pathExpression + `)\\?": .*permission denied`)
	// The runtime names the mount point, or else the folder that it would have made, by its path on the host.
	mountPattern = regexp.MustCompile(`(?:to rootfs at \\?"|mkdir(?:at)? /\S+/(?:rootfs|merged))(` + pathExpression + `).*read-only file system`)
)

const (
	pathExpression = `/[\w.@+-]+(?:/[\w.@+-]+)*`
	longestPath    = 200
	javaDenied     = "java.nio.file.accessdeniedexception:"
)

// readClues returns the clues of the error that ended the process, in the order they were logged, without repeats.
func readClues(log string) (clues []clue) {
	const most = 20
	for _, line := range fatalRefusals(log) {
		if line.clue.failure != "" && len(clues) < most && !slices.Contains(clues, line.clue) {
			clues = append(clues, line.clue)
		}
	}
	slices.Reverse(clues)
	return clues
}

// readRuntimeError recognises the container runtime's own errors.
func readRuntimeError(line string) (clue, bool) {
	for _, known := range []struct {
		failure failure
		pattern *regexp.Regexp
	}{{cannotEnter, enterPattern}, {cannotExecute, executePattern}, {cannotMount, mountPattern}} {
		if m := known.pattern.FindStringSubmatch(line); m != nil {
			return clue{known.failure, strings.Clone(text.Shorten(m[1], longestPath))}, true
		}
	}
	return clue{}, false
}

func readLine(line, previous string) (clue, bool) {
	if c, ok := readRuntimeError(line); ok {
		return c, true
	}
	lower := asciiLower(line)
	pathOf := func(f failure) string {
		at := strings.Index(lower, asciiLower(string(f)))
		return pathNear(line, at, at+len(f))
	}
	if strings.Contains(lower, "permission denied") && pathOf(denied) == "" {
		// Redis calls this a warning, and then exits.
		binds := bindPattern.MatchString(lower) || strings.Contains(previous, ".bind(")
		if binds && !strings.Contains(lower, "unix") {
			return clue{bindDenied, portIn(lower)}, true
		}
	}
	switch {
	case remarkPattern.MatchString(lower):
		return clue{}, false
	case noTemporaryFile.MatchString(lower):
		return clue{readOnlyFS, "/tmp"}, true
	case strings.Contains(lower, "read-only file system"):
		return clue{readOnlyFS, pathOf(readOnlyFS)}, true
	case strings.Contains(lower, javaDenied+" /"):
		at := strings.Index(lower, javaDenied)
		path := pathNear(line, at, at+len(javaDenied))
		return clue{denied, path}, path != ""
	case strings.Contains(lower, "operation not permitted"):
		capability := capabilityFor(lower)
		return clue{notPermitted, capability}, capability != ""
	case strings.Contains(lower, "permission denied"):
		path := pathOf(denied)
		return clue{denied, path}, path != ""
	}
	return clue{}, false
}

// portIn returns the port that a line about binding names, or "".
func portIn(line string) string {
	if m := portPattern.FindStringSubmatch(line); m != nil {
		return m[1]
	}
	return ""
}

// capabilityFor returns the capability that the call named in a line takes, or "".
func capabilityFor(line string) string {
	for _, known := range [][2]string{
		{"chown", "CHOWN"}, {"changing ownership", "CHOWN"}, {"setgid", "SETGID"}, {"setgroups", "SETGID"}, {"initgroups", "SETGID"},
		{"setuid", "SETUID"}, {"setresuid", "SETUID"}, {"failed switching to", "SETUID"}, {"chmod", "FOWNER"}, {"changing permissions", "FOWNER"},
		{"chroot", "SYS_CHROOT"}, {"icmp", "NET_RAW"}, {"ping: ", "NET_RAW"}, {"exec ", bindCapability}, {"exec: ", bindCapability},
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
func pathNear(line string, start, end int) string {
	// What may stand between the two: punctuation, an errno, nginx's "failed", Node's system call.
	adjacent := func(between string) bool {
		words := strings.FieldsFunc(between, func(c rune) bool { return !unicode.IsLetter(c) })
		return !slices.ContainsFunc(words, func(word string) bool {
			return !slices.Contains([]string{"failed", "open", "mkdir", "access", "scandir", "rb", "sysopen", "dir", "s"}, word)
		})
	}
	var path string
	if before := pathPattern.FindAllStringSubmatchIndex(line[:start], -1); len(before) > 0 {
		if m := before[len(before)-1]; adjacent(line[m[3]:start]) && !isRequest(line[:m[2]]) {
			path = line[m[2]:m[3]]
		}
	}
	if m := pathPattern.FindStringSubmatchIndex(line[end:]); path == "" && m != nil && adjacent(line[end:end+m[2]]) {
		path = line[end+m[2] : end+m[3]]
	}
	return strings.Clone(text.Shorten(path, longestPath))
}

// isRequest reports whether the text before a path makes it an HTTP path.
func isRequest(before string) bool {
	words := strings.Fields(strings.TrimRight(before, `"'`))
	return len(words) > 0 && slices.Contains([]string{"GET", "PUT", "POST", "PATCH", "DELETE", "HEAD"}, strings.TrimLeft(words[len(words)-1], `"'`))
}
