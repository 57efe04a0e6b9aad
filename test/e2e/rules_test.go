package e2e

import (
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
			if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", promtool, err, output)
			}
		}
	}
}
