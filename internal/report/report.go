// Package report writes a summary for people or for scripts.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// JSON writes the summary as one indented object.
func JSON(w io.Writer, summary finding.Summary) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(summary)
}

// Style is how text is laid out. The zero value suits a pipe: no colour, no wrapping.
type Style struct {
	Colour bool
	Width  int
}

// SGR codes.
const bold, dim, red, yellow, cyan = "1", "2", "1;31", "1;33", "36"

const margin = "            "

// Text writes findings worst first, then what could not be checked, then totals.
func Text(w io.Writer, summary finding.Summary, style Style) error {
	var b strings.Builder
	for _, f := range summary.Findings {
		b.WriteString(Finding(f, style) + "\n")
	}
	if len(summary.Silenced) > 0 {
		b.WriteString(style.paint(bold, "Silenced") + "\n")
		for _, f := range summary.Silenced {
			b.WriteString(style.wrap("  ", "    ", fmt.Sprintf("%s %s, until %s: %s", f.Reason, f.Object, text.Time(f.Silence.Until), f.Silence.Reason)) + "\n")
		}
		b.WriteString("\n")
	}
	gaps := merge(summary.Unchecked)
	if len(gaps) > 0 {
		b.WriteString(style.paint(bold, "Could not check") + "\n")
		for _, gap := range gaps {
			for line := range strings.SplitSeq(gap.Fix, "\n") {
				b.WriteString(style.wrap(fmt.Sprintf("  %s (%s; %s): ", gap.Source, gap.Cause, gap.Collector), "    ", line) + "\n")
			}
		}
		b.WriteString("\n")
	}
	b.WriteString(totals(summary, len(gaps)) + "\n")
	_, err := io.WriteString(w, b.String())
	return err
}

// Finding lays out one finding.
func Finding(f finding.Finding, style Style) string {
	var b strings.Builder
	colours := map[finding.Severity]string{finding.Critical: red, finding.Warning: yellow, finding.Info: cyan}
	fmt.Fprintf(&b, "%s  %s  %s\n", style.paint(colours[f.Severity], strings.ToUpper(string(f.Severity))), style.paint(bold, string(f.Reason)), f.Object)
	style.field(&b, "Cause", finding.Say("%s", string(f.Cause)))
	style.field(&b, "Evidence", finding.Say("%s", f.Evidence))
	var leads finding.Fix
	for _, change := range f.Changes {
		leads = leads.Say("%s.", change)
	}
	style.field(&b, "Lately", leads)
	style.field(&b, "Fix", f.Steps)
	return b.String()
}

// merge makes one entry of a gap that several collectors met.
func merge(unchecked []finding.Unchecked) []finding.Unchecked {
	var merged []finding.Unchecked
	for _, u := range unchecked {
		if i := slices.IndexFunc(merged, func(m finding.Unchecked) bool { return m.Gap == u.Gap }); i >= 0 {
			merged[i].Collector += ", " + u.Collector
		} else {
			merged = append(merged, u)
		}
	}
	return merged
}

func totals(summary finding.Summary, gaps int) string {
	line := "No findings"
	if len(summary.Findings) > 0 {
		line = fmt.Sprintf("%d critical, %d warning, %d info", summary.Count(finding.Critical), summary.Count(finding.Warning), summary.Count(finding.Info))
	}
	if len(summary.Silenced) > 0 {
		line += fmt.Sprintf("; %d silenced", len(summary.Silenced))
	}
	if gaps > 0 {
		line += "; " + text.Count(gaps, "source") + " not checked"
	}
	return line + "."
}

func (s Style) paint(code, word string) string {
	if !s.Colour {
		return word
	}
	return "\x1b[" + code + "m" + word + "\x1b[0m"
}

// field writes prose beside its label. What is to be pasted is
// never wrapped, and starts at the left edge, where a here-document must end.
func (s Style) field(b *strings.Builder, label string, steps finding.Fix) {
	for i, step := range steps {
		switch line := step.Text; {
		case step.Kind != finding.Prose:
			b.WriteString(line)
		case i == 0:
			padded := fmt.Sprintf("  %-*s", len(margin)-2, label)
			b.WriteString(s.paint(dim, padded) + strings.TrimPrefix(s.wrap(margin, margin, line), margin))
		default:
			b.WriteString(s.wrap(margin, margin, line))
		}
		b.WriteString("\n")
	}
}

func (s Style) wrap(lead, indent, prose string) string {
	if s.Width == 0 {
		return lead + prose
	}
	var b strings.Builder
	b.WriteString(lead)
	column := utf8.RuneCountInString(lead)
	for i, word := range strings.Fields(prose) {
		width := utf8.RuneCountInString(word)
		if i > 0 && column+1+width > s.Width {
			b.WriteString("\n" + indent)
			column = len(indent)
		} else if i > 0 {
			b.WriteString(" ")
			column++
		}
		b.WriteString(word)
		column += width
	}
	return b.String()
}
