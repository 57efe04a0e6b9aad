package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"slices"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// JSON writes the summary as one indented object.
func JSON(w io.Writer, summary finding.Summary) error {
	return FilteredJSON(w, summary, func(*finding.Finding) bool { return true })
}

// FilteredJSON leaves out the findings that shows refuses. It writes the long
// lists a finding at a time, so that a slow reader holds no copy of them.
func FilteredJSON(w io.Writer, summary finding.Summary, shows func(*finding.Finding) bool) error {
	lists := []struct {
		key      string
		findings []finding.Finding
	}{{"findings", summary.Findings}, {"silenced", summary.Silenced}}
	summary.Findings, summary.Silenced = []finding.Finding{}, []finding.Finding{}
	summary.Ended = slices.DeleteFunc(slices.Clone(summary.Ended), func(f finding.Finding) bool { return !shows(&f) })
	rest, err := json.MarshalIndent(summary, "", "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w) // errors stay in it until it is flushed
	for _, list := range lists {
		// No string holds a line end, so this is the list itself.
		opening := []byte("\n  \"" + list.key + "\": [")
		end := bytes.Index(rest, opening) + len(opening)
		_, _ = out.Write(rest[:end])
		if err := writeElements(out, list.findings, shows); err != nil {
			return err
		}
		rest = rest[end:]
	}
	_, _ = out.Write(append(rest, '\n'))
	return out.Flush()
}

func writeElements(out *bufio.Writer, findings []finding.Finding, shows func(*finding.Finding) bool) error {
	const indent = "    "
	separator, closing := "\n", ""
	for i := range findings {
		if !shows(&findings[i]) {
			continue
		}
		element, err := json.MarshalIndent(&findings[i], indent, "  ")
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator + indent)
		if _, err := out.Write(element); err != nil {
			return err
		}
		separator, closing = ",\n", "\n  "
	}
	_, err := out.WriteString(closing)
	return err
}
