package pki

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"strings"

	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const (
	dashes, begin, end = "-----", "-----BEGIN ", "-----END "
	byteOrderMark      = "\ufeff"
	certificateLabel   = "CERTIFICATE"
)

// block is a PEM block, whether or not encoding/pem reads it.
type block struct {
	pem.Block
	// flaw says why encoding/pem passes over it. Its bytes then serve only for dates, and may be nil.
	flaw string
}

// readBlocks returns the blocks that encoding/pem reads, and between them those that it passes over.
func readBlocks(data []byte) (blocks []block) {
	for {
		decoded, rest := pem.Decode(data)
		if decoded == nil {
			return append(blocks, flawedBlocks(data)...)
		}
		start := bytes.LastIndex(data[:len(data)-len(rest)], []byte(begin+decoded.Type))
		blocks = append(blocks, flawedBlocks(data[:max(start, 0)])...)
		blocks, data = append(blocks, block{Block: *decoded}), rest
	}
}

// flawedBlocks explains the blocks in text that encoding/pem has passed over.
func flawedBlocks(data []byte) (blocks []block) {
	const longestLabel = 40
	isUTF16 := text.IsUTF16(data)
	if isUTF16 {
		data = text.Decode(data)
	}
	parts := bytes.Split(data, []byte(begin))
	for i, part := range parts[1:] {
		label, rest, found := bytes.Cut(part, []byte(dashes))
		if !found || len(label) > longestLabel {
			label = []byte(certificateLabel)
		}
		b := block{Block: pem.Block{Type: strings.ToUpper(string(label))}}
		body, trailer, closed := bytes.Cut(rest, []byte(end))
		der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
		lead := parts[i][bytes.LastIndexByte(parts[i], '\n')+1:]
		lastLine, _, ended := bytes.Cut(trailer, []byte("\n"))
		joinsNext := !ended && i+2 < len(parts) && bytes.HasSuffix(lastLine, []byte(dashes))
		switch {
		case !closed:
			b.flaw = "it is cut off before its END line"
		case isUTF16:
			b.flaw = "it is saved as UTF-16"
		case !bytes.Contains(body, []byte("\n")):
			b.flaw = "its lines do not end in line feeds"
		case err != nil:
			b.flaw = "its base64 is damaged"
		case joinsNext:
			b.flaw = "no line break parts it from the next block"
		default:
			b.flaw = flawOfLead(lead)
		}
		if closed && err == nil {
			b.Bytes = der
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// flawOfLead explains a block by what stands before BEGIN on the same line.
func flawOfLead(lead []byte) string {
	switch {
	case len(lead) == 0:
		return "its BEGIN or END line is malformed, or it has stray characters"
	case bytes.HasSuffix(lead, []byte(byteOrderMark)):
		return "a byte order mark stands before it"
	case bytes.HasSuffix(lead, []byte(dashes)):
		return "no line break parts it from the block before"
	case len(bytes.TrimSpace(lead)) == 0:
		return "it is indented"
	}
	return "other text stands before BEGIN on the same line"
}
