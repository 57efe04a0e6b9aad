package main

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/internal/pki/pkitest"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// manyCAs have one key, which is quick to sign with.
func manyCAs(count int, name func(i int) string) []*pkitest.Pair {
	key := pkitest.WithKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	return parallel.Map(2, upTo(count), func(i int) *pkitest.Pair { return pkitest.NewCA(name(i), key) })
}

func configMap(namespace, name string, data map[string][]byte) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, binaryData: %s}", namespace, name, lab.Must(json.Marshal(data)))
}

func bundle(cas ...*pkitest.Pair) map[string][]byte {
	return map[string][]byte{"ca.crt": pkitest.PEM(cas...)}
}

const receiverAddress = lab.PodSourceIP + ":9444"

// excess is too much of something. It is stored before the exporter starts, or sent to it after.
type excess struct {
	name  string
	store func(*lab.Lab)
	send  func(*lab.Lab, *lab.Exporter)
}

// benchBudgets measures what one namespace or client can cost. Each row holds only if
// a CA that then expires in another namespace is found, and has its series.
func benchBudgets(lab.T) {
	header("one namespace or client brings", "peak RSS", "CPU", "until a neighbour's fault is found", "unchecked")
	for _, e := range []excess{
		{name: "nothing"},
		{name: "100 key stores and 1,000 passwords in a ConfigMap, and 20 more that are each within their budget", store: storeKeyStores},
		{name: "60 ConfigMaps of 2,000 CAs", store: storeManyCAs},
		{name: "(every namespace) 150 roots and an own CA, 2,000 times", store: storeBundleCopies},
		{name: "10,000 findings, 60 readers that stall, and 600 unfinished headers", store: storeFindings, send: stallReaders},
		{name: "a million empty events, a gzip bomb, and four stalled posts", send: floodReceiver},
	} {
		t := &lab.Standalone{}
		measureExcess(lab.New(t, lab.Options{NoControllers: true}), e)
		t.Close()
	}
}

func measureExcess(l *lab.Lab, e excess) {
	l.Namespace("crowd")
	l.Namespace("shop")
	if e.store != nil {
		e.store(l)
	}
	exporter := l.Serve(l.Pods, chartMemory, "--interval=5s", "--state.configmap=state", "--audit.listen-address="+receiverAddress, "--audit.insecure")
	if e.send != nil {
		e.send(l, exporter)
	}
	staged := time.Now()
	l.Apply(configMap("shop", "ca", bundle(pkitest.NewCA("expired", pkitest.Valid(-pkitest.Year, -pkitest.Day)))))
	l.Eventually("the neighbour's finding", func() error {
		_, body := exporter.Get("/api/v1/findings?namespace=shop")
		return lab.Expect(strings.Contains(body, "CertificateExpired"), "%.500s", body)
	})
	took := time.Since(staged)
	_, series := exporter.Metric("blindspot_certificate_not_after_timestamp_seconds", `namespace="shop"`)
	lab.Check(l.T, lab.Expect(series == 1, "the neighbour has %d series", series))
	var gaps []string
	for _, gap := range exporter.Summary().Unchecked {
		if !gap.Chosen() && gap.Source != "audit" {
			gaps = append(gaps, gap.Source+"/"+string(gap.Cause))
		}
	}
	row(e.name, mebibytes(exporter.Memory("VmHWM")), seconds(exporter.CPU()), seconds(took), strings.Join(slices.Compact(gaps), ", "))
}

func storeKeyStores(l *lab.Lab) {
	store := lab.Must(pkcs12.Modern.WithIterations(1_000_000).EncodeTrustStore([]*x509.Certificate{l.CA.Certificate}, "unknown"))
	data := map[string][]byte{}
	for i := range 1000 {
		data[fmt.Sprint(i%100, ".crt")], data[fmt.Sprint("password", i)] = store, fmt.Append(nil, i)
	}
	l.Apply(configMap("crowd", "all", data))
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return strings.HasSuffix(key, ".crt") && key != "0.crt" })
	for i := range 20 {
		l.Apply(configMap("crowd", fmt.Sprint("one-", i), data))
	}
}

func storeManyCAs(l *lab.Lab) {
	for n := range 60 {
		l.Apply(configMap("crowd", fmt.Sprint("cas-", n), bundle(manyCAs(2000, func(i int) string { return fmt.Sprint(n, "-", i) })...)))
	}
}

func storeBundleCopies(l *lab.Lab) {
	roots := manyCAs(150, func(i int) string { return fmt.Sprint("root-", i) })
	parallel.Map(4, manyCAs(2000, team), func(own *pkitest.Pair) bool {
		l.Namespace(own.Subject.CommonName)
		l.Apply(configMap(own.Subject.CommonName, "trust", bundle(append(slices.Clone(roots), own)...)))
		return true
	})
}

func storeFindings(l *lab.Lab) {
	for n := range 10 {
		data := map[string][]byte{}
		for i := range 1000 {
			data[fmt.Sprint(i, ".crt")] = pkitest.PEM(pkitest.NewCA(fmt.Sprint(n, "-", i), pkitest.Valid(-pkitest.Year, -pkitest.Day)))
		}
		l.Apply(configMap("crowd", fmt.Sprint("expired-", n), data))
	}
}

// stall sends the start of a request, and keeps the connection open without reading.
func stall(l *lab.Lab, address, request string) {
	conn := lab.Must(l.Node.Dial(l.T.Context(), "tcp", address))
	l.T.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, request) // the exporter may have closed it
}

func stallReaders(l *lab.Lab, exporter *lab.Exporter) {
	for i := range 600 {
		stall(l, exporter.Address, "GET / HTTP/1.1\r\nHost: exporter\r\nCookie: "+strings.Repeat("x", []int{30_000, 900_000}[i%2]))
	}
	for range 60 {
		stall(l, exporter.Address, "GET /api/v1/findings HTTP/1.1\r\nHost: exporter\r\n\r\n")
	}
}

func floodReceiver(l *lab.Lab, exporter *lab.Exporter) {
	send := func(path string, body []byte) { post(l, l.Node.Client(), "http://"+receiverAddress+path, body) }
	send("/peer", []byte("["+strings.Repeat("{},", 1_000_000)+"{}]"))
	send("/", gzipped(gzipped(bytes.Repeat([]byte("{}"), 8<<20))))
	for range 4 {
		stall(l, receiverAddress, "POST / HTTP/1.1\r\nHost: exporter\r\nContent-Length: 99999999\r\n\r\n"+strings.Repeat(" ", 16<<20))
	}
	send("/", []byte(refusalOf("alice", "shop")))
	exporter.AwaitMetric(1, "blindspot_rbac_denials_total", "alice")
}

// post returns the answer's body, whatever its status.
func post(l *lab.Lab, client *http.Client, url string, body []byte) []byte {
	response, err := client.Post(url, "application/json", bytes.NewReader(body))
	lab.Check(l.T, err)
	defer response.Body.Close()
	return lab.Must(io.ReadAll(response.Body))
}

func gzipped(data []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	lab.Must(w.Write(data))
	_ = w.Close() // to memory
	return compressed.Bytes()
}

// refusalOf returns a line of an audit log, for a member of the group staff.
func refusalOf(user, namespace string) string {
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":%q,"verb":"list","user":{"username":%[1]q,"groups":["staff"]},`+
		`"objectRef":{"resource":"secrets","namespace":%q},"responseStatus":{"code":403},"requestReceivedTimestamp":%q,`+
		`"annotations":{"authorization.k8s.io/decision":"forbid"}}`+"\n", user, namespace, time.Now().UTC().Format(time.RFC3339))
}
