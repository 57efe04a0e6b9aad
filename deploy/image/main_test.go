package main

import (
	"debug/elf"
	"io"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestPushedImageRuns(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference := server.Listener.Addr().String() + "/blindspot-exporter:1.2.3"
	if err := push(reference); err != nil {
		t.Fatal(err)
	}
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		image := must(remote.Image(must(name.NewTag(reference)), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture})))
		config, root := must(image.ConfigFile()).Config, t.TempDir()
		unpack := exec.Command("tar", "-x", "-C", root)
		unpack.Stdin = mutate.Extract(image)
		must(unpack.Output())
		if got := must(elf.Open(filepath.Join(root, config.Entrypoint[0]))).Machine; got != machine || config.User != "65532:65532" {
			t.Errorf("%s: a binary for %s, run as %q", architecture, got, config.User)
		}
		if architecture != runtime.GOARCH {
			continue
		}
		// In the image's own root there is no libc, and no file but its own.
		inImage := func(args ...string) string {
			output, _ := exec.Command("unshare", append([]string{"-Urn", "--root=" + root, config.Entrypoint[0]}, args...)...).CombinedOutput()
			return string(output)
		}
		if output := inImage("--version"); !strings.Contains(output, "version 1.2.3") {
			t.Errorf("--version: %s", output)
		}
		if output := inImage("check", "--collector.disable-defaults", "--collector.certificate", "--certificate.path=/LICENSE"); !strings.Contains(output, "CertificateUnreadable  File /LICENSE") {
			t.Errorf("check: %s", output)
		}
	}
}
