// Image builds the multi-arch container image and pushes it, without a container engine.
//
//	make image IMAGE=REPOSITORY:TAG [ARCHIVE=FILE]
//
// With an archive it pushes nothing, and builds for this machine's architecture alone.
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	repository = "../.."
	binary     = "blindspot-exporter"
	// user is a number, so that runAsNonRoot can verify it.
	user = "65532:65532"
)

func main() {
	err := errors.New("usage: make image IMAGE=REPOSITORY:TAG [ARCHIVE=FILE]")
	switch args := os.Args[1:]; len(args) {
	case 1:
		err = push(args[0])
	case 2:
		err = save(args[0], args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}

// save writes an archive that containerd, kind and Docker can load.
func save(reference, path string) error {
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return err
	}
	image, err := build(runtime.GOARCH, tag.TagStr())
	if err != nil {
		return err
	}
	return tarball.WriteToFile(path, tag, image)
}

func push(reference string) error {
	tag, err := name.NewTag(reference, name.StrictValidation)
	if err != nil {
		return err
	}
	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"amd64", "arm64"} {
		image, err := build(architecture, tag.TagStr())
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}})
	}
	return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// versionIn is empty for a tag such as "latest", which leaves the binary to find its version as under go build.
func versionIn(tag string) string {
	if match := regexp.MustCompile(`^v?(\d+\.\d+.*)`).FindStringSubmatch(tag); match != nil {
		return match[1]
	}
	return ""
}

func build(architecture, tag string) (v1.Image, error) {
	program, err := compile(architecture, versionIn(tag))
	if err != nil {
		return nil, err
	}
	roots, err := publicRoots()
	if err != nil {
		return nil, err
	}
	license, err := os.ReadFile(filepath.Join(repository, "LICENSE"))
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, file := range []struct {
		name    string
		mode    int64
		content []byte
	}{{"etc/", 0o755, nil}, {"etc/ssl/", 0o755, nil}, {"etc/ssl/cert.pem", 0o644, roots}, {"LICENSE", 0o644, license}, {binary, 0o755, program}} {
		if err := w.WriteHeader(&tar.Header{Name: file.name, Mode: file.mode, Size: int64(len(file.content))}); err != nil {
			return nil, err
		}
		_, _ = w.Write(file.content) // to memory
	}
	_ = w.Close()
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + binary}, User: user, ExposedPorts: map[string]struct{}{"10073/tcp": {}}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func compile(architecture, version string) ([]byte, error) {
	folder, err := os.MkdirTemp("", "image")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	command := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w -X github.com/prometheus/common/version.Version="+version, "-o", filepath.Join(folder, binary)) //nolint:gosec // the caller's own tag
	command.Dir, command.Stderr, command.Env = repository, os.Stderr, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture)
	if err := command.Run(); err != nil {
		return nil, fmt.Errorf("building for %s: %w", architecture, err)
	}
	return os.ReadFile(filepath.Join(folder, binary))
}

// publicRoots are the build machine's. The exporter needs them for cloud APIs and public certificates.
func publicRoots() ([]byte, error) {
	for _, path := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if roots, err := os.ReadFile(path); err == nil {
			return roots, nil
		}
	}
	return nil, errors.New("this machine has no CA bundle to put in the image; install ca-certificates")
}
