package app

import (
	"cmp"
	"runtime/debug"
	"strings"

	"github.com/prometheus/common/version"
)

// sourceVersion is the chart's appVersion, for a build that has nothing better to go by.
const sourceVersion = "0.1.0"

// git archive fills these in, as .gitattributes asks. A source archive has no other trace of its commit.
const (
	archiveTag    = "$Format:%(describe:tags=true,match=v[0-9]*)$"
	archiveCommit = "$Format:%H$"
)

// setVersion completes what the linker stamped. --version, build_info and the user agent all read it from there.
func setVersion() {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	if version.Version == "" {
		version.Version = unstampedVersion(archiveTag, module)
	}
	if !strings.HasPrefix(archiveCommit, "$") {
		version.Revision = cmp.Or(version.Revision, archiveCommit)
	}
}

// unstampedVersion prefers the archive's tag: Go takes an archive that is unpacked in another repository for part of it.
func unstampedVersion(archive, module string) string {
	for _, tag := range []string{archive, module} {
		if number, ok := strings.CutPrefix(tag, "v"); ok {
			return number
		}
	}
	return sourceVersion + "+source"
}
