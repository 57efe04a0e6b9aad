// Package yamlsize refuses YAML that its aliases would blow up. The parsers count the nodes that aliases add, but not their bytes.
package yamlsize

import (
	"bytes"
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

// ErrAliases is the error of Check.
var ErrAliases = errors.New("its YAML aliases expand it to more than ten times its size")

// Check looks at the first document. YAML that does not parse is left for its reader to explain.
func Check(data []byte) error {
	const free, factor = 64 << 10, 10
	if text.IsUTF16(data) {
		data = text.Decode(data)
	}
	var root yaml.Node
	if !mayHaveAnchor(data) || yaml.Unmarshal(data, &root) != nil {
		return nil //nolint:nilerr // see above
	}
	limit := free + factor*len(data)
	if size(&root, limit, map[*yaml.Node]int{}) > limit {
		return ErrAliases
	}
	return nil
}

// mayHaveAnchor spares nearly every document a second parse.
func mayHaveAnchor(data []byte) bool {
	for {
		_, after, found := bytes.Cut(data, []byte("&"))
		if !found || len(after) == 0 {
			return false
		}
		if after[0] != ' ' && after[0] != '&' {
			return bytes.IndexByte(after, '*') >= 0
		}
		data = after
	}
}

// size is that of a node with its aliases expanded, or some number above the limit.
func size(node *yaml.Node, limit int, anchored map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		return anchored[node.Alias] // an anchor comes before its aliases
	}
	total := 1 + len(node.Value)
	for _, child := range node.Content {
		if total += size(child, limit, anchored); total > limit {
			break
		}
	}
	if node.Anchor != "" {
		anchored[node] = total
	}
	return total
}
