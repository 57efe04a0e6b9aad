package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

func TestRulesOnBothPrometheusMajors(t *testing.T) {
	t.Parallel()
	tests := lab.Must(filepath.Glob(filepath.Join(lab.Root(), "alerts/tests/*.yml")))
	for _, promtool := range []string{"promtool", "promtool3"} {
		for _, args := range [][]string{{"check", "rules", "--lint-fatal", filepath.Join(lab.Root(), "alerts/rules.yml")}, append([]string{"test", "rules"}, tests...)} {
			command := exec.Command(promtool, args...)
			command.Env = append(os.Environ(), "GOGC=800") // its heap is small, and its garbage is not
			if output, err := command.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", promtool, err, output)
			}
		}
	}
}
