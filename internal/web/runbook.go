package web

import (
	"bytes"
	"html/template"
	"net/url"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	mdtext "github.com/yuin/goldmark/text"

	"github.com/blindspotexporter/blindspot-exporter/alerts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
)

// runbookOf renders a reason's runbook without its title. Its links lead to the published copies.
func runbookOf(reason finding.Reason) template.HTML {
	_, source, _ := bytes.Cut(alerts.Runbook(finding.AlertPrefix+string(reason)), []byte("\n"))
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table))
	document := markdown.Parser().Parse(mdtext.NewReader(source))
	base, _ := url.Parse(alerts.RunbookBase) // a constant
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if link, ok := node.(*ast.Link); ok && entering {
			if target, err := base.Parse(string(link.Destination)); err == nil {
				link.Destination = []byte(target.String())
			}
		}
		return ast.WalkContinue, nil
	})
	var html bytes.Buffer
	_ = markdown.Renderer().Render(&html, source, document) // to memory
	return template.HTML(html.String())                     //nolint:gosec // it is made from files in the binary
}
