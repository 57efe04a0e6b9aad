package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// Contents is what a file or a key of an object holds. It never holds a private key.
type Contents struct {
	Certs []*Cert
	// Problems describes each part that could not be read.
	Problems []string
}

// ParsePEM reads every block by itself, so that a damaged one is named and hides no other.
func ParsePEM(data []byte) Contents {
	var contents Contents
	for i, block := range splitPEM(data) {
		if err := contents.add(block); err != nil {
			contents.Problems = append(contents.Problems, fmt.Sprintf("block %d (%s): %v", i+1, block.label, err))
		}
	}
	return contents
}

func (c *Contents) add(b block) error {
	if b.label != "CERTIFICATE" {
		return nil
	}
	der, err := b.decode()
	if err != nil {
		return err
	}
	return c.addCert(der)
}

func (c *Contents) addCert(der []byte) error {
	parsed, err := x509.ParseCertificate(der)
	if err == nil {
		c.Certs = append(c.Certs, NewCert(parsed))
	}
	return err
}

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
