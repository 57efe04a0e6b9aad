// Package release tests the ways of building the binary from what is committed.
// What a release publishes is tested in deploy/image.
package release

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

const (
	module = "github.com/blindspotexporter/blindspot-exporter"
	tagged = "1.2.3-rc.1"
)

// sh runs a script in a folder, with the fetched programs on its PATH, and returns its output.
func sh(t *testing.T, folder, script string) string {
	t.Helper()
	root, _ := filepath.Abs("../..")
	command := exec.Command("sh", "-ec", script)
	command.Dir = folder
	command.Env = append(os.Environ(), "ROOT="+root, fmt.Sprintf("PATH=%s:%s/bin:%s", folder, cmp.Or(os.Getenv("TOOLS"), root+"/.tools"), os.Getenv("PATH")))
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v: %s", script, err, output)
	}
	return string(output)
}

func expectCheck(t *testing.T, folder, program string) {
	t.Helper()
	output := sh(t, folder, "echo damaged > a.crt; "+program+" check --no-cluster --collector.disable-defaults --collector.certificate --certificate.path=a.crt || echo exit $?")
	if !strings.Contains(output, "CertificateUnreadable  File a.crt") || !strings.HasSuffix(output, "exit 1\n") {
		t.Errorf("%s check: %s", program, output)
	}
}

func expectVersion(t *testing.T, folder, program, want string) {
	t.Helper()
	if output := sh(t, folder, program+" --version"); !strings.HasPrefix(output, "blindspot-exporter, version "+want+" ") {
		t.Errorf("%s --version, want %s: %s", program, want, output)
	}
}

// scrape starts the binary in a folder, and returns its metrics.
func scrape(t *testing.T, folder string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().String()
	_ = listener.Close() // only its port was wanted
	command := exec.CommandContext(t.Context(), "./blindspot-exporter", "--web.listen-address="+address,
		"--no-cluster", "--collector.disable-defaults", "--collector.certificate", "--certificate.path=a.crt")
	command.Dir, command.Stderr = folder, t.Output()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() }) // killed with the test's context
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		response, err := http.Get("http://" + address + "/metrics")
		if err == nil {
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return string(body)
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestBuildInACheckout(t *testing.T) {
	folder := t.TempDir()
	// -buildvcs=auto is Go's default, which a machine's GOFLAGS may have changed.
	sh(t, folder, `git clone -q --no-tags "$ROOT" .; git tag v`+tagged+`
		CGO_ENABLED=0 go build -trimpath -buildvcs=auto -o bin/plain; GOFLAGS=-buildvcs=false make build`)
	expectVersion(t, folder, "bin/plain", tagged)
	expectVersion(t, folder, "bin/blindspot-exporter", tagged)
}

func TestBuildFromASourceArchive(t *testing.T) {
	folder, clone := t.TempDir(), t.TempDir()
	commit := sh(t, clone, `git clone -q --bare --no-tags "$ROOT" .; git tag v`+tagged+`; git archive HEAD | tar -x -C `+folder+`; printf %s $(git rev-parse HEAD)`)
	sh(t, folder, "make build; mv bin/blindspot-exporter .")
	expectVersion(t, folder, "blindspot-exporter", tagged)
	want := fmt.Sprintf(`(?m)^blindspot_exporter_build_info\{.*revision="%s",.*,version="%s"\} 1$`, commit, tagged)
	if metrics := scrape(t, folder); !regexp.MustCompile(want).MatchString(metrics) {
		t.Errorf("no %s in: %s", want, metrics)
	}
}

// It installs a commit, since a made-up tag would stay in the module cache.
func TestInstallFromAGitURL(t *testing.T) {
	folder := t.TempDir()
	sh(t, folder, `git clone -q --bare "$ROOT" source.git
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD/source.git.insteadOf" GIT_CONFIG_VALUE_0=https://`+module+` GIT_ALLOW_PROTOCOL=file
		GOPRIVATE=`+module+` GOBIN=$PWD CGO_ENABLED=0 go install -trimpath `+module+`@$(git -C source.git rev-parse HEAD)`)
	expectCheck(t, folder, "blindspot-exporter")
	expectVersion(t, folder, "blindspot-exporter", sh(t, folder, `go version -m blindspot-exporter | awk '$1 == "mod" { printf "%s", substr($3, 2) }'`))
}
