package podsecurity

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding/findingtest"
	"github.com/blindspotexporter/blindspot-exporter/internal/source/kube"
)

const restricted = "runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}"

func template(spec string) kube.Template {
	var parsed corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &parsed); err != nil {
		panic(err)
	}
	return kube.NewTemplate(nil, &parsed)
}

func container(securityContext string) string {
	return "containers: [{name: app, securityContext: {" + securityContext + "}}]"
}

func labelledAt() time.Time { return time.Unix(1_700_000_000, 0) }

// cluster is one StatefulSet in a restricted namespace.
func cluster(t *testing.T, config Config, workload kube.Workload, pods ...*kube.Pod) *observation {
	t.Helper()
	e := &evaluator{}
	if err := e.begin(34); err != nil {
		t.Fatal(err)
	}
	workload.Ref = kube.Ref{Kind: "StatefulSet", Namespace: "n", Name: "db"}
	workload.Owner = workload.Ref
	for _, pod := range pods {
		pod.Namespace, pod.Name, pod.Owner = "n", "db-0", workload.Ref
	}
	namespaces := []kube.Namespace{{Name: "n", Labels: map[string]string{api.EnforceLevelLabel: "restricted"}, Labelled: labelledAt()}}
	return observe(config, api.LevelVersion{Version: api.LatestVersion()}, namespaces, []*kube.Workload{&workload}, pods, e.evaluate)
}

func TestWillReject(t *testing.T) {
	good, bad := template(container(restricted)), template(container(""))
	meshed := template(container(restricted) + ", initContainers: [{name: mesh}]")
	pod := func(template kube.Template, age time.Duration) []*kube.Pod {
		return []*kube.Pod{{Template: template, Created: labelledAt().Add(-age)}}
	}
	const warns = "warning PodSecurityWillReject/would_be_rejected"
	for name, test := range map[string]struct {
		config   Config
		workload kube.Workload
		pods     []*kube.Pod
		want     string
	}{
		"compliant":                    {Config{}, kube.Workload{Template: good}, pod(good, time.Hour), ""},
		"P04 label tightened":          {Config{}, kube.Workload{Template: bad}, pod(bad, time.Hour), warns},
		"the label's own second":       {Config{}, kube.Workload{Template: bad}, pod(bad, 0), warns},
		"newer than the label":         {Config{}, kube.Workload{Template: bad}, pod(bad, -time.Second), ""},
		"a template without pods":      {Config{}, kube.Workload{Template: bad}, nil, warns},
		"scaled to zero":               {Config{}, kube.Workload{Template: bad, Idle: true}, nil, ""},
		"template already mended":      {Config{}, kube.Workload{Template: good}, pod(bad, time.Hour), ""},
		"a webhook mends its pods":     {Config{}, kube.Workload{Template: bad, Wanted: 1, Existing: 1}, pod(good, time.Hour), ""},
		"a bad rollout is yet to come": {Config{}, kube.Workload{Template: bad, Wanted: 1}, pod(good, time.Hour), warns},
		"an injected container":        {Config{}, kube.Workload{Template: good}, pod(meshed, time.Hour), warns + "_injected"},
		"exempt namespace":             {Config{ExemptNamespaces: []string{"n"}}, kube.Workload{Template: bad}, nil, ""},
		"exempt runtime class":         {Config{ExemptRuntimeClasses: []string{"kata"}}, kube.Workload{Template: template(container("") + ", runtimeClassName: kata")}, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			findingtest.Expect(t, checkWillReject(cluster(t, test.config, test.workload, test.pods...)), test.want)
		})
	}
}

func TestRejectionOutlastsItsEvent(t *testing.T) {
	for message, want := range map[string]string{
		`create Pod db-0 failed error: pods "db-0" is forbidden: violates PodSecurity "restricted:latest": seccompProfile (pod or container "app" must set it)`: "critical PodSecurityRejected/psa_rejected",
		`pods "db-0" is forbidden: unable to validate against any security context constraint: [provider restricted-v2: .containers[0].runAsUser: Invalid]`:     "critical PodSecurityRejected/scc_rejected",
		`F19: would violate PodSecurity "restricted:v1.24": seccompProfile`:                                                                                     "",
	} {
		memory, now := newRejections(), labelledAt()
		judge := func(o *observation, events ...kube.Event) []finding.Finding {
			return checkRejected(o, memory.current(o, events, now))
		}
		lacking := cluster(t, Config{}, kube.Workload{Template: template(container(restricted)), Wanted: 1})
		findingtest.Expect(t, judge(lacking, kube.Event{About: lacking.units[0].Ref, Message: message, Last: now}), want)
		now = now.Add(24 * time.Hour)
		findingtest.Expect(t, judge(lacking), want)
		findingtest.Expect(t, judge(cluster(t, Config{}, kube.Workload{Wanted: 1, Existing: 1})), "")
	}
}

func TestContainersThatDoNotRun(t *testing.T) {
	const crashLoop, readOnly = "critical PodSecurityCrashLoop/", "readOnlyRootFilesystem: true"
	mounting := func(source string) string {
		return fmt.Sprintf("containers: [{name: app, securityContext: {runAsUser: 1, %s}, volumeMounts: [{name: v, mountPath: /data}]}], volumes: [{name: v, %s: {}}]", readOnly, source)
	}
	for name, test := range map[string]struct{ spec, words, waiting, want, mention string }{
		"needs root":             {container(restricted), "sh: cannot create /root/a.sh: Permission denied", "", crashLoop + "needs_root", "/root/a.sh"},
		"P07 read-only root":     {container(readOnly), `mkdir() "/var/cache/nginx/tmp" failed (30: Read-only file system)`, "", crashLoop + "readonly_rootfs", `mountPath: "/var/cache/nginx"`},
		"P07 Python":             {container(readOnly), "FileNotFoundError: No usable temporary directory found in ['/tmp']", "", crashLoop + "readonly_rootfs", `mountPath: "/tmp"`},
		"P07 no output":          {container(readOnly), "", "", "info PodSecurityCrashLoop/suspected", ""},
		"P07 root is writable":   {container(restricted), "open /a: read-only file system", "", "", ""},
		"a ConfigMap":            {mounting("configMap"), "open /data/a: read-only file system", "", crashLoop + "readonly_volume", "volume v"},
		"a disk gone read-only":  {mounting("emptyDir"), "open /data/a: read-only file system", "", "", ""},
		"a volume owned by root": {mounting("persistentVolumeClaim"), "open /data/db: permission denied", "", crashLoop + "volume_permissions", "fsGroup"},
		"P08 file capability":    {container("capabilities: {drop: [ALL]}"), "exec /coredns: operation not permitted", "", crashLoop + "capability_dropped", "add: [NET_BIND_SERVICE]"},
		"P08 already added":      {container("capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}"), "exec /coredns: operation not permitted", "", "", ""},
		"chown":                  {container("capabilities: {drop: [ALL]}"), `chown("/var/cache", 101) failed (1: Operation not permitted)`, "", crashLoop + "capability_dropped", "CHOWN"},
		"P09 low port":           {container("runAsUser: 1, capabilities: {add: [NET_BIND_SERVICE]}"), "listen tcp :53: bind: permission denied", "", crashLoop + "privileged_port", "port 53"},
		"P09 nginx":              {container(restricted), "12:00:01 bind() to 0.0.0.0:80 failed (13: Permission denied)", "", crashLoop + "privileged_port", "port 80"},
		"a harmless remark":      {container(readOnly), "listen.sh: info: can not modify /etc/a.conf (read-only file system?)\n[emerg] host not found", "", "", ""},
		"a telling name":         {container(restricted), "", "back-off restarting failed container=app pod=non-root-1", "", ""},
		"its own refusal":        {container(restricted), "FATAL: permission denied for database shop", "", "", ""},
		"not confined":           {container(""), "open /a: permission denied", "", "", ""},
		"P06 root image":         {container(restricted), "", "container has runAsNonRoot and image will run as root (pod: x)", "critical PodSecurityRootImage/image_runs_as_root", ""},
		"P06 named user":         {container(restricted), "", "container has runAsNonRoot and image has non-numeric user (nobody), cannot verify user is non-root", "critical PodSecurityRootImage/non_numeric_user", "runAsUser"},
		"a missing Secret":       {container(restricted), "", `secret "a" not found`, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			trouble := kube.Trouble{Container: "app", Crashed: test.waiting == "", TerminationMessage: test.words, WaitingMessage: test.waiting}
			o := cluster(t, Config{}, kube.Workload{}, &kube.Pod{Template: template(test.spec), Troubled: []kube.Trouble{trouble}})
			crashes := confinedCrashes(o)
			_ = new(lastWords).fill(t.Context(), crashes)
			findingtest.Expect(t, append(checkCrashes(crashes), checkRootImages(o)...), test.want, test.mention)
		})
	}
}

func TestLogIsReadOnceARestart(t *testing.T) {
	reads := 0
	words := &lastWords{enabled: true, readLog: func(context.Context, *kube.Pod, string) (string, error) {
		reads++
		return "open /a: permission denied", nil
	}}
	for _, restarts := range []int32{3, 3, 3, 4} {
		c := &crash{pod: &kube.Pod{}, trouble: kube.Trouble{Restarts: restarts}}
		if err := words.fill(t.Context(), []*crash{c}); err != nil || len(c.clues) != 1 {
			t.Errorf("got %v, %v", c.clues, err)
		}
	}
	if reads != 2 {
		t.Errorf("%d reads, want 2", reads)
	}
}
