// Package release tests the ways of installing the binary, from what is committed.
package release

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const module = "github.com/blindspotexporter/blindspot-exporter"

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

func TestInstallFromAnArchive(t *testing.T) {
	folder := t.TempDir()
	sh(t, folder, `git clone -q "$ROOT" source; cd source; LINUX_ONLY=1 goreleaser release --snapshot
		cd dist; sha256sum -c checksums.txt; tar -xzf *_linux_`+runtime.GOARCH+`.tar.gz -C ../..
		cd ../..; rm -rf source; ln -s blindspot-exporter kubectl-blindspot`)
	expectCheck(t, folder, "blindspot-exporter")
	expectCheck(t, folder, "kubectl blindspot")
	if help := sh(t, folder, "kubectl blindspot check --help"); !strings.HasPrefix(help, "usage: kubectl blindspot check") {
		t.Errorf("as a plugin: %s", help)
	}
}

func TestInstallFromAGitURL(t *testing.T) {
	folder := t.TempDir()
	sh(t, folder, `git clone -q --bare "$ROOT" source.git
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD/source.git.insteadOf" GIT_CONFIG_VALUE_0=https://`+module+` GIT_ALLOW_PROTOCOL=file
		GOPRIVATE=`+module+` GOBIN=$PWD CGO_ENABLED=0 go install -trimpath `+module+`@$(git -C source.git rev-parse HEAD)`)
	expectCheck(t, folder, "blindspot-exporter")
}
