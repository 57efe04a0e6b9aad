package podsecurity

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// These match text in lower case.
var (
	networkFailure = regexp.MustCompile(`connection refused|econnrefused|no such host|host not found|unknownhost|i/o timeout|timed out|authentication failed`)
	errorWord      = regexp.MustCompile(`error|\wexception|exception(?::| in )|fatal|panic|emerg|fail|cannot|can't|could not|unable|` +
		`invalid|missing|not found|no such|unknown|is required|must be set|not set|segmentation|killed`)
	// These only announce the end, whatever caused it.
	closingWords = regexp.MustCompile(`\bexit|shut(?:ting)? ?down|abort|terminat|giving up|(?:start(?:up)?|run|boot|initiali[sz]ation) failed|` +
		`(?:failed|unable|cannot|can't|could not) (?:to )?(?:start|init|run|boot)|\b(?:hint|detail):|unable to open logs`)
	// Python prints a cause first, and then what was raised in its place.
	chainedError = regexp.MustCompile(`^(?:the above exception was|during handling of)`)
	stackFrame   = regexp.MustCompile(`^(?:\s|\W*$|goroutine \d|created by |traceback \(|\S+\(.*\)$)`)
	// Entrypoints run these in case they are root, and mostly go on if they fail.
	tidyingTool = regexp.MustCompile(`^(?:\S*/)?(?:chmod|chown|chgrp): `)
)

// refusalLine is a line of a log that tells of a refusal by the system. Its clue or its final error may be zero.
type refusalLine struct {
	clue    clue
	final   finalError
	tidying bool
}

// fatalRefusals goes back from the end of a log, past stack traces and closing words, and returns
// the lines of the refusal that ended the process, the last first. Whatever came before was survived.
func fatalRefusals(log string) (fatal []refusalLine) {
	// A process that says more than this after an error has survived it.
	const mostStatements, mostLines = 5, 50
	var since []string
	lines := slices.Collect(strings.Lines(log))
	for i, line := range slices.Backward(lines) {
		lower := asciiLower(strings.TrimRight(line, "\r\n"))
		refusal := readRefusal(line, lower, lines[:i])
		switch refused := refusal.clue.failure != "" || refusal.final.topic != 0; {
		case refused && len(fatal) > 0 && !refusal.leadsTo(fatal[0]), len(fatal) == mostLines:
			return fatal
		case refused && !slices.ContainsFunc(since, refusal.outlivedBy):
			fatal = append(fatal, refusal)
		case chainedError.MatchString(lower):
			since = nil
		case stackFrame.MatchString(lower) && !networkFailure.MatchString(lower):
		case len(since) == mostStatements:
			return fatal
		default:
			since = append(since, lower)
		}
	}
	return fatal
}

func readRefusal(line, lower string, before []string) refusalLine {
	previous := ""
	for _, earlier := range slices.Backward(before[max(0, len(before)-2):]) {
		if previous = earlier; strings.ContainsFunc(earlier, unicode.IsLetter) { // Python underlines the call that failed
			break
		}
	}
	refusal := refusalLine{final: finalErrorIn(line, lower), tidying: tidyingTool.MatchString(lower)}
	if c, ok := readLine(line, previous); ok {
		refusal.clue = c
	}
	return refusal
}

// outlivedBy reports whether a later line shows that the process went on, or ended for another reason.
func (r refusalLine) outlivedBy(later string) bool {
	folder := path.Dir(asciiLower(r.clue.subject))
	switch {
	case networkFailure.MatchString(later):
		return true
	case closingWords.MatchString(later):
		return false
	case r.tidying:
		return true
	case len(folder) > 1 && strings.Contains(later, folder+"/"): // what could not be made is missed next
		return false
	}
	return errorWord.MatchString(later) && !remarkPattern.MatchString(later)
}

// leadsTo reports whether the line is part of the same error as the last one.
func (r refusalLine) leadsTo(last refusalLine) bool {
	switch {
	case r.tidying != last.tidying:
		return false
	case r.clue.failure != "" && last.clue.failure != "":
		return r.clue.failure == last.clue.failure
	}
	return r.final.summary == last.final.summary || r.final.topic == 0 || last.final.topic == 0 || last.final.summary == cannotWrite
}
