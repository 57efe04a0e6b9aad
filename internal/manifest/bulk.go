package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/yamlsize"
)

// Two thirds of a must-gather's YAML is the schemas of CRDs, which are never read, and the same few
// CA bundles in every namespace. Both are cut out of a document before it is parsed.

// bulkCache has each large value of a Secret or a ConfigMap, parsed once, by the digest of its YAML.
type bulkCache struct{ values sync.Map }

type bulkValue struct {
	key, text string
	// decoded is set if the text is base64.
	decoded []byte
}

// slim returns YAML without its bulk, in as many lines, and the values that were cut out.
func (c *bulkCache) slim(d document) (slimmed []byte, values []bulkValue) {
	const large = 1 << 10
	switch {
	case len(d.text) < large:
	case d.kind == facts.Conversion:
		return cutBlocks(d.text, func(_, block []byte) bool {
			return bytes.HasPrefix(bytes.TrimLeft(block, " "), []byte("openAPIV3Schema:"))
		}), nil
	case d.kind == "Secret", d.kind == "ConfigMap":
		slimmed = cutBlocks(d.text, func(parent, block []byte) bool {
			if len(block) < large || string(bytes.TrimSpace(parent)) != "data:" || indentOf(parent) != indentOf(d.text) {
				return false
			}
			value := c.parse(block)
			usable := value.key != "" && (d.kind != "Secret" || value.decoded != nil && !isMask(value))
			if usable {
				values = append(values, value)
			}
			return usable
		})
		return slimmed, values
	}
	return d.text, nil
}

// isMask leaves to Options.Edit what may be a row of x's.
func isMask(value bulkValue) bool {
	return strings.HasPrefix(value.text, "xxx") || bytes.HasPrefix(value.decoded, []byte("xxx"))
}

func (c *bulkCache) parse(block []byte) bulkValue {
	digest := sha256.Sum256(block)
	if known, ok := c.values.Load(digest); ok {
		value, _ := known.(bulkValue)
		return value
	}
	var value bulkValue
	var entry map[string]string
	if yamlsize.Check(block) == nil && yaml.Unmarshal(block, &entry) == nil && len(entry) == 1 {
		for value.key, value.text = range entry {
			if decoded, err := base64.StdEncoding.DecodeString(value.text); err == nil {
				value.decoded = decoded
			}
		}
	}
	c.values.Store(digest, value)
	return value
}

// restore puts the values back into their object.
func restore(object APIObject, values []bulkValue) {
	for _, value := range values {
		switch o := object.(type) {
		case *corev1.Secret:
			if o.Data == nil {
				o.Data = map[string][]byte{}
			}
			o.Data[value.key] = value.decoded
		case *corev1.ConfigMap:
			if o.Data == nil {
				o.Data = map[string]string{}
			}
			o.Data[value.key] = value.text
		}
	}
}

// cutBlocks offers each line with those that are indented below it, and the line that it is itself below.
// Those that are taken leave empty lines.
func cutBlocks(text []byte, take func(parent, block []byte) bool) (kept []byte) {
	const deepest = 5
	var visit func(parent, text []byte, depth int)
	visit = func(parent, text []byte, depth int) {
		for len(text) > 0 {
			first, length := blockAt(text)
			switch block := text[:length]; {
			case take(parent, block):
				kept = append(kept, bytes.Repeat([]byte("\n"), bytes.Count(block, []byte("\n")))...)
			case depth == deepest:
				kept = append(kept, block...)
			default:
				kept = append(kept, first...)
				visit(first, block[len(first):], depth+1)
			}
			text = text[length:]
		}
	}
	visit(nil, text, 0)
	return kept
}

// blockAt returns the first line, and its length together with those that are blank or indented further.
func blockAt(text []byte) (first []byte, length int) {
	for line := range bytes.Lines(text) {
		if first == nil {
			first = line
		} else if indentOf(line) <= indentOf(first) && len(bytes.TrimSpace(line)) > 0 {
			break
		}
		length += len(line)
	}
	return first, length
}

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }
