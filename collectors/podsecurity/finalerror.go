package podsecurity

import (
	"regexp"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// finalError is the error that ended a process, if it may come from confinement. The zero value is any other end.
type finalError struct {
	topic topic
	// summary is in our words or the system's, never the log's.
	summary string
	// path is the one that the error names, if any.
	path string
}

type topic int

const (
	noUserEntry topic = iota + 1
	// noUserName is a missing entry that the variable USER can stand in for.
	noUserName
	noGroupEntry
	wrongOwner
	wantsRoot
	otherRefusal
)

// wording is how programs put one kind of error. testdata/crashes has their output.
type wording struct {
	topic   topic
	summary string
	pattern *regexp.Regexp
}

// These match text in lower case.
var (
	noNamePattern = regexp.MustCompile(`getpwuid\(\): uid not found|no username set in the environment|current requires cgo`)
	noUserPattern = regexp.MustCompile(`getpwuid|uv_os_get_passwd|unknown (?:user ?id|uid)|invalid null input: name|` +
		`(?:cannot find name|no user exists|no (?:passwd |matching )?entry|no username).{0,30}\b(?:uid|user id)\b|` +
		`\b(?:uid|user id|user with id) \d+.{0,20}(?:not exist|not found)|not exist in the passwd`)
	noGroupPattern  = regexp.MustCompile(`getgrgid|unknown (?:group ?id|gid)|cannot find name for group|\b(?:gid|group id) \d+.{0,20}(?:not exist|not found)`)
	ownerPattern    = regexp.MustCompile(`(?:wrong|dubious|bad|invalid|incorrect) (?:owner|permissions)|(?:must be|is not) owned by|could not change permissions`)
	rootPattern     = regexp.MustCompile(`(?:must|needs? to) (?:be|run|be run) (?:as )?(?:root|superuser)|(?:requires?|needs?) (?:root|superuser) (?:priv|perm|access)|are you root`)
	notRootPattern  = regexp.MustCompile(`"root" execution|(?:not|n't|refus\w+ to) (?:be )?run as root`)
	noPrivsPattern  = regexp.MustCompile(`no new privileges`)
	deniedPattern   = regexp.MustCompile(`permission denied|\beacces\b|\.accessdeniedexception: /`)
	notPermPattern  = regexp.MustCompile(`operation not permitted|\beperm\b`)
	readOnlyPattern = regexp.MustCompile(`read-only file ?system|\berofs\b`)
	unwritable      = regexp.MustCompile(`(?:not|n't|must be) write?able|unwrite?able|unable to open database file|readonly database|no usable temporary directory`)
	mountingPattern = regexp.MustCompile(`error mounting`)

	// Another server's refusal has nothing to do with the container's own rights.
	remoteRefusal = regexp.MustCompile(`permission denied (?:for|to) |\((?:publickey|password)|rpc error|https?://|\b40[13]\b\W+(?:forbidden|errors)|` +
		`(?:code|status)\W+40[13]\b|^\W*\* permission denied|\b(?:get|put|post|patch|delete) /\S*: permission denied`)
)

// cannotWrite is how programs sum up a refusal, without saying which.
const cannotWrite = "that it cannot open or write a file"

func wordings() []wording {
	return []wording{
		{noUserName, "that its user has no entry in /etc/passwd", noNamePattern},
		{noUserEntry, "that its user has no entry in /etc/passwd", noUserPattern},
		{noGroupEntry, "that its group has no entry in /etc/group", noGroupPattern},
		{wrongOwner, "that a file has the wrong owner or mode", ownerPattern},
		{otherRefusal, "that it will not run as root", notRootPattern},
		{wantsRoot, "that it must be root", rootPattern},
		{otherRefusal, "that it may not gain privileges", noPrivsPattern},
		{otherRefusal, `"` + string(readOnlyFS) + `"`, readOnlyPattern},
		{otherRefusal, `"` + string(denied) + `"`, deniedPattern},
		{otherRefusal, `"` + string(notPermitted) + `"`, notPermPattern},
		{otherRefusal, cannotWrite, unwritable},
		{otherRefusal, "that a mount failed", mountingPattern},
	}
}

// readFinalError returns the refusal that ended the process.
func readFinalError(log string) finalError {
	for _, line := range fatalRefusals(log) {
		if line.final.topic != 0 {
			return line.final
		}
	}
	return finalError{}
}

func finalErrorIn(line, lower string) finalError {
	quotesSource := strings.HasPrefix(lower, "    ") && noUserPattern.MatchString(lower)
	if quotesSource || remarkPattern.MatchString(lower) || remoteRefusal.MatchString(lower) {
		return finalError{}
	}
	for _, w := range wordings() {
		at := w.pattern.FindStringIndex(lower)
		if at == nil {
			continue
		}
		final := finalError{topic: w.topic, summary: w.summary, path: pathNear(line, at[0], at[1])}
		if m := pathPattern.FindStringSubmatch(line); m != nil && w.topic == wrongOwner {
			final.path = strings.Clone(text.Shorten(m[1], longestPath))
		}
		return final
	}
	return finalError{}
}
