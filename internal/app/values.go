package app

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/blindspotexporter/blindspot-exporter/collectors/certificate"
)

// choice is a boolean flag whose default depends on other flags.
type choice struct{ given, value bool }

func (c *choice) or(fallback bool) bool {
	if c.given {
		return c.value
	}
	return fallback
}

func (c *choice) String() string { return strconv.FormatBool(c.value) }
func (*choice) IsBoolFlag() bool { return true }

func (c *choice) Set(s string) (err error) {
	c.given = true
	c.value, err = strconv.ParseBool(s)
	return err
}

// duration is a positive duration, in Go's notation or in Prometheus's, which has days.
type duration time.Duration

func (d *duration) String() string { return model.Duration(*d).String() }

func (d *duration) Set(s string) error {
	parsed, err := time.ParseDuration(s)
	if long, longErr := model.ParseDuration(s); longErr == nil {
		parsed, err = time.Duration(long), nil
	}
	if err != nil || parsed < time.Millisecond {
		return fmt.Errorf("%q is not a positive duration such as 30s, 5m or 7d", s)
	}
	*d = duration(parsed)
	return nil
}

// count is a positive number.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (c *count) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n <= 0 {
		return errors.New(strconv.Quote(s) + " is not a positive number")
	}
	*c = count(n)
	return nil
}

// size is a positive number of bytes, in Kubernetes' notation or with a final B.
type size int

func (s *size) String() string { return strconv.Itoa(int(*s)) }

func (s *size) Set(value string) error {
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(value, "B"))
	if err != nil || quantity.Sign() <= 0 {
		return fmt.Errorf("%q is not a positive size such as 64Mi or 1GiB", value)
	}
	*s = size(quantity.Value())
	return nil
}

// threshold is "PERCENT%,DURATION".
type threshold certificate.Threshold

func (t *threshold) String() string {
	return fmt.Sprintf("%g%%,%s", 100*t.Share, model.Duration(t.Cap))
}

func (t *threshold) Set(s string) error {
	percent, limit, _ := strings.Cut(s, "%,")
	share, err := strconv.ParseFloat(percent, 64)
	if inRange := share >= 0 && share <= 100; err != nil || !inRange || (*duration)(&t.Cap).Set(limit) != nil {
		return fmt.Errorf("%q is not a share and a cap such as 10%%,30d", s)
	}
	t.Share = share / 100
	return nil
}
