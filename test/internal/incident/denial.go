package incident

import (
	"context"
	"os/exec"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/blindspotexporter/blindspot-exporter/internal/parallel"
	"github.com/blindspotexporter/blindspot-exporter/test/internal/lab"
)

// Denial is an injector that keeps asking for its node, without the right.
type Denial struct {
	lab    *lab.Lab
	client *kubernetes.Clientset
}

// NewDenial sets up the service account.
func NewDenial(l *lab.Lab) *Denial {
	l.Namespace("vault")
	return &Denial{lab: l, client: l.As("vault", "agent-injector")}
}

func (d *Denial) call(ctx context.Context) error {
	_, err := d.client.CoreV1().Nodes().Get(ctx, lab.NodeName, metav1.GetOptions{})
	return err
}

// Break shows that the request is refused, and repeats it until the test ends.
func (d *Denial) Break() {
	ctx := d.lab.T.Context()
	lab.Check(d.lab.T, lab.ErrorContains(d.call(ctx), `cannot get resource "nodes"`))
	go func() {
		for parallel.Sleep(ctx, 300*time.Millisecond) {
			_ = d.call(ctx)
		}
	}()
}

// Fix applies the manifest in a finding's fix, and shows that the request now succeeds.
func (d *Denial) Fix(fix string) {
	d.lab.Apply(ManifestIn(fix))
	d.lab.Eventually("the request to succeed", func() error { return d.call(d.lab.T.Context()) })
}

// ManifestIn pastes a fix's command into a shell, and returns what kubectl would be given.
func ManifestIn(fix string) string {
	_, command, _ := strings.Cut(fix, "\n")
	output := string(lab.Must(exec.Command("sh", "-c", "kubectl() { cat; }\n"+command+"\necho '# ended'").Output()))
	if !strings.HasSuffix(output, "\n# ended\n") {
		panic("the command does not end: " + fix)
	}
	return output
}
