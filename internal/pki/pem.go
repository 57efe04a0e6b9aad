package pki

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strings"
)

type block struct {
	label  string
	body   []byte
	closed bool
}

// splitPEM finds blocks wherever they stand. Unlike encoding/pem it keeps the
// damaged ones, and accepts indented blocks and blocks with no line between them.
func splitPEM(data []byte) []block {
	const dashes, longestLabel = "-----", 40
	var blocks []block
	for _, part := range bytes.Split(data, []byte(dashes+"BEGIN "))[1:] {
		label, rest, found := bytes.Cut(part, []byte(dashes))
		if !found || len(label) > longestLabel {
			label = []byte("CERTIFICATE")
		}
		body, _, closed := bytes.Cut(rest, []byte(dashes+"END "))
		blocks = append(blocks, block{label: strings.ToUpper(string(label)), body: body, closed: closed})
	}
	return blocks
}

func (b block) decode() ([]byte, error) {
	if !b.closed {
		return nil, errors.New("it is cut off before its END line")
	}
	der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(b.body), nil))
	if err != nil {
		return nil, errors.New("its base64 is damaged")
	}
	return der, nil
}
