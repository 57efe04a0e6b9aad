package podsecurity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"sigs.k8s.io/yaml"

	"github.com/blindspotexporter/blindspot-exporter/internal/facts"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding"
	"github.com/blindspotexporter/blindspot-exporter/internal/finding/findingtest"
	"github.com/blindspotexporter/blindspot-exporter/internal/text"
)

const restricted = "runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}"

func template(spec string) facts.Template {
	var parsed corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &parsed); err != nil {
		panic(err)
	}
	return facts.NewTemplate(nil, &parsed)
}

func container(securityContext string) string {
	return "containers: [{name: app, securityContext: {" + securityContext + "}}]"
}

func labelledAt() time.Time { return time.Unix(1_700_000_000, 0) }

// cluster is one StatefulSet in a restricted namespace.
func cluster(t *testing.T, config Config, workload facts.Workload, pods ...*facts.Pod) *observation {
	t.Helper()
	e := &evaluator{}
	if err := e.begin(34); err != nil {
		t.Fatal(err)
	}
	workload.Ref = facts.Ref{Kind: "StatefulSet", Namespace: "n", Name: "db"}
	workload.Owner = workload.Ref
	for _, pod := range pods {
		pod.Namespace, pod.Name, pod.Owner = "n", "db-0", workload.Ref
	}
	namespaces := []facts.Namespace{{Name: "n", Labels: map[string]string{api.EnforceLevelLabel: "restricted"}, Labelled: labelledAt()}}
	return observe(config, api.LevelVersion{Version: api.LatestVersion()}, namespaces, []*facts.Workload{&workload}, pods, e.evaluate)
}

func TestWillReject(t *testing.T) {
	good, bad := template(container(restricted)), template(container(""))
	meshed := template(container(restricted) + ", initContainers: [{name: mesh}]")
	pod := func(template facts.Template, age time.Duration) []*facts.Pod {
		return []*facts.Pod{{Template: template, Created: labelledAt().Add(-age)}}
	}
	const warns = "warning PodSecurityWillReject/would_be_rejected"
	for name, test := range map[string]struct {
		config   Config
		workload facts.Workload
		pods     []*facts.Pod
		want     string
	}{
		"compliant":                    {Config{}, facts.Workload{Template: good}, pod(good, time.Hour), ""},
		"P04 label tightened":          {Config{}, facts.Workload{Template: bad}, pod(bad, time.Hour), warns},
		"the label's own second":       {Config{}, facts.Workload{Template: bad}, pod(bad, 0), warns},
		"newer than the label":         {Config{}, facts.Workload{Template: bad}, pod(bad, -time.Second), ""},
		"a template without pods":      {Config{}, facts.Workload{Template: bad}, nil, warns},
		"scaled to zero":               {Config{}, facts.Workload{Template: bad, Idle: true}, nil, ""},
		"template already mended":      {Config{}, facts.Workload{Template: good}, pod(bad, time.Hour), ""},
		"a webhook mends its pods":     {Config{}, facts.Workload{Template: bad, Wanted: 1, Existing: 1}, pod(good, time.Hour), ""},
		"a bad rollout is yet to come": {Config{}, facts.Workload{Template: bad, Wanted: 1}, pod(good, time.Hour), warns},
		"an injected container":        {Config{}, facts.Workload{Template: good}, pod(meshed, time.Hour), warns + "_injected"},
		"exempt namespace":             {Config{ExemptNamespaces: []string{"n"}}, facts.Workload{Template: bad}, nil, ""},
		"exempt runtime class":         {Config{ExemptRuntimeClasses: []string{"kata"}}, facts.Workload{Template: template(container("") + ", runtimeClassName: kata")}, nil, ""},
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
		judge := func(o *observation, events ...facts.Event) []finding.Finding {
			return checkRejected(o, memory.current(o, events, now))
		}
		lacking := cluster(t, Config{}, facts.Workload{Template: template(container(restricted)), Wanted: 1})
		findingtest.Expect(t, judge(lacking, facts.Event{About: lacking.units[0].Ref, Message: message, Last: now}), want)
		now = now.Add(24 * time.Hour)
		findingtest.Expect(t, judge(lacking), want)
		findingtest.Expect(t, judge(cluster(t, Config{}, facts.Workload{Wanted: 1, Existing: 1})), "")
	}
}

func TestContainersThatDoNotRun(t *testing.T) {
	const crashLoop, readOnly = "critical PodSecurityCrashLoop/", "readOnlyRootFilesystem: true"
	mounting := func(source string) string {
		return fmt.Sprintf("containers: [{name: app, securityContext: {runAsUser: 1, %s}, volumeMounts: [{name: v, mountPath: /data}]}], volumes: [{name: v, %s: {}}]", readOnly, source)
	}
	for name, test := range map[string]struct{ spec, words, waiting, want, mention string }{
		"needs root":                    {container(restricted), "sh: cannot create /root/a.sh: Permission denied", "", crashLoop + "needs_root", "/root/a.sh"},
		"P07 read-only root":            {container(readOnly), `mkdir() "/var/cache/nginx/tmp" failed (30: Read-only file system)`, "", crashLoop + "readonly_rootfs", `mountPath: "/var/cache/nginx"`},
		"P07 Python":                    {container(readOnly), "FileNotFoundError: No usable temporary directory found in ['/tmp']", "", crashLoop + "readonly_rootfs", `mountPath: "/tmp"`},
		"P07 no output":                 {container(readOnly), "", "", "info PodSecurityCrashLoop/suspected", ""},
		"P07 root is writable":          {container(restricted), "open /a: read-only file system", "", "", ""},
		"a ConfigMap":                   {mounting("configMap"), "open /data/a: read-only file system", "", crashLoop + "readonly_volume", "volume v"},
		"a disk gone read-only":         {mounting("emptyDir"), "open /data/a: read-only file system", "", "", ""},
		"a volume owned by root":        {mounting("persistentVolumeClaim"), "open /data/db: permission denied", "", crashLoop + "volume_permissions", "fsGroup"},
		"P08 file capability":           {container("capabilities: {drop: [ALL]}"), "exec /coredns: operation not permitted", "", crashLoop + "capability_dropped", "add: [NET_BIND_SERVICE]"},
		"P08 already added":             {container("capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}"), "exec /coredns: operation not permitted", "", "", ""},
		"chown":                         {container("capabilities: {drop: [ALL]}"), `chown("/var/cache", 101) failed (1: Operation not permitted)`, "", crashLoop + "capability_dropped", "CHOWN"},
		"P09 low port":                  {container("runAsUser: 1, capabilities: {add: [NET_BIND_SERVICE]}"), "listen tcp :53: bind: permission denied", "", crashLoop + "privileged_port", "port 53"},
		"P09 nginx":                     {container(restricted), "12:00:01 bind() to 0.0.0.0:80 failed (13: Permission denied)", "", crashLoop + "privileged_port", "port 80"},
		"a harmless remark":             {container(readOnly), "listen.sh: info: can not modify /etc/a.conf (read-only file system?)\n[emerg] host not found", "", "", ""},
		"a telling name":                {container(restricted), "", "back-off restarting failed container=app pod=non-root-1", "", ""},
		"its own refusal":               {container(restricted), "FATAL: permission denied for database shop", "", "", ""},
		"not confined":                  {container(""), "open /a: permission denied", "", "", ""},
		"P06 root image":                {container(restricted), "", "container has runAsNonRoot and image will run as root (pod: x)", "critical PodSecurityRootImage/image_runs_as_root", ""},
		"P06 named user":                {container(restricted), "", "container has runAsNonRoot and image has non-numeric user (nobody), cannot verify user is non-root", "critical PodSecurityRootImage/non_numeric_user", "runAsUser"},
		"a Windows administrator":       {container(restricted), "", "container's runAsUserName (ContainerAdministrator) which will be regarded as root identity and will break non-root policy", "critical PodSecurityRootImage/windows_administrator", "ContainerUser"},
		"CRI-O cannot enter its folder": {container(restricted), "", `container create failed: chdir to cwd (\"/home/x\") set in config.json failed: permission denied`, crashLoop + "needs_root", "working directory /home/x"},
		"another runtime error":         {container(restricted), "", "container create failed: no command specified", "", ""},
		"an entrypoint of root's":       {container(restricted), `exec: "/app/run": permission denied: unknown`, "", crashLoop + "needs_root", "may not execute /app/run"},
		"a mount on the token's path": {"containers: [{name: app, securityContext: {" + readOnly + "}, volumeMounts: [{name: v, mountPath: /run/secrets}]}], volumes: [{name: v, secret: {}}]",
			"mkdir /run/containerd/io.containerd.runtime.v2.task/k8s.io/app/rootfs/run/secrets/kubernetes.io: read-only file system", "", crashLoop + "mount_conflict", "token"},
		"a declared low port":              {"containers: [{name: app, ports: [{containerPort: 80}], securityContext: {runAsUser: 1}}]", "java.net.BindException: Permission denied", "", crashLoop + "privileged_port", "port 80"},
		"a declared high port":             {"containers: [{name: app, ports: [{containerPort: 8080}], securityContext: {runAsUser: 1}}]", "java.net.BindException: Permission denied", "", "", ""},
		"a low port of the node":           {container("runAsUser: 1") + ", hostNetwork: true", "listen tcp :53: bind: permission denied", "", crashLoop + "privileged_port", "runAsUser: 0"},
		"chown as a user":                  {container("runAsUser: 1"), "chown: /data: Operation not permitted", "", crashLoop + "needs_root", "enforce=baseline"},
		"root without DAC_OVERRIDE":        {container("runAsUser: 0, capabilities: {drop: [ALL], add: [CHOWN]}"), "open /var/log/a: permission denied", "", crashLoop + "capability_dropped", "add: [CHOWN, DAC_OVERRIDE]"},
		"no volume over its configuration": {container(readOnly), "open /etc/app/a.conf: read-only file system", "", crashLoop + "readonly_rootfs", "would hide the image's own files"},
		"a missing Secret":                 {container(restricted), "", `secret "a" not found`, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			trouble := facts.Trouble{Container: "app", Crashed: test.waiting == "", TerminationMessage: test.words, WaitingMessage: test.waiting}
			if strings.HasPrefix(test.waiting, "container create failed") {
				trouble.Waiting = "CreateContainerError"
			}
			o := cluster(t, Config{}, facts.Workload{}, &facts.Pod{Template: template(test.spec), Troubled: []facts.Trouble{trouble}})
			findingtest.Expect(t, append(checkCrashes(confinedCrashes(o, time.Now())), checkRootImages(o)...), test.want, test.mention)
		})
	}
}

func TestLogIsReadOnceARunAndAFailureKeepsItsClues(t *testing.T) {
	var reads []int32
	logs := &logReader{enabled: true, readLog: func(_ context.Context, _ *facts.Pod, trouble facts.Trouble) (string, error) {
		if reads = append(reads, trouble.Restarts); len(reads) == 2 {
			return "", errors.New("the kubelet has removed that run")
		}
		return "open /a: permission denied", nil
	}}
	for _, restarts := range []int32{3, 3, 4, 4, 4} {
		c := &crash{unit: &unit{}, pod: &facts.Pod{}, trouble: facts.Trouble{Restarts: restarts, Crashed: true}}
		if _ = logs.fill(t.Context(), []*crash{c}); len(c.clues) != 1 {
			t.Errorf("after reads of runs %v, the clues are %v", reads, c.clues)
		}
	}
	if !slices.Equal(reads, []int32{3, 4, 4}) {
		t.Errorf("read runs %v", reads)
	}
}

func TestFixGoesToTheControllerThatOwnsTheWorkload(t *testing.T) {
	o := cluster(t, Config{}, facts.Workload{Template: template(container(""))})
	findingtest.Expect(t, checkWillReject(o), "warning PodSecurityWillReject/would_be_rejected", "kubectl patch statefulset db -n n", "must run as a non-root user")
	o.units[0].workload.Owner = facts.Ref{Kind: "Prometheus", Namespace: "n", Name: "main"}
	findingtest.Expect(t, checkWillReject(o), "warning PodSecurityWillReject/would_be_rejected", "Prometheus main owns this StatefulSet")
}

func TestFailedJobsCountUntilPutRight(t *testing.T) {
	now, spec := time.Now(), template(container("readOnlyRootFilesystem: true"))
	const fails = "critical PodSecurityCrashLoop/readonly_rootfs"
	for name, test := range map[string]struct {
		age  time.Duration
		cron *facts.Workload
		want string
	}{
		"a Job":                         {time.Hour, nil, fails},
		"a forgotten Job":               {48 * time.Hour, nil, ""},
		"a weekly CronJob":              {48 * time.Hour, &facts.Workload{Template: spec}, fails},
		"a CronJob that has since run":  {time.Hour, &facts.Workload{Template: spec, LastSuccess: now}, ""},
		"a CronJob that has been fixed": {time.Hour, &facts.Workload{Template: template(container(""))}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			ref := facts.Ref{Kind: "Job", Namespace: "n", Name: "backup-1"}
			workloads := []*facts.Workload{{Ref: ref, Owner: ref, Template: spec, Idle: true}}
			if cron := test.cron; cron != nil {
				cron.Ref = facts.Ref{Kind: "CronJob", Namespace: "n", Name: "backup"}
				cron.Owner, workloads[0].Owner, workloads = cron.Ref, cron.Ref, append(workloads, cron)
			}
			o := observe(Config{}, api.LevelVersion{}, nil, workloads, nil, nil)
			trouble := facts.Trouble{Container: "app", Crashed: true, Final: true, TerminationMessage: "touch: /tmp/x: Read-only file system"}
			o.addFailed([]*facts.Pod{{Owner: ref, Template: spec, Created: now.Add(-test.age), Troubled: []facts.Trouble{trouble}}}, now)
			findingtest.Expect(t, checkCrashes(confinedCrashes(o, now)), test.want)
		})
	}
}

func FuzzRefusals(f *testing.F) {
	f.Add(`unrestricted capabilities (containers "a", "b" must not include "CHOWN" in securityContext.capabilities.add), runAsUser=0 (pod must not set runAsUser=0)`)
	f.Fuzz(func(t *testing.T, detail string) {
		ref := facts.Ref{Kind: "Deployment", Namespace: "n", Name: "a"}
		u := &unit{Ref: ref, workload: &facts.Workload{Owner: ref, Template: template("containers: [{name: a}]")}}
		fix := complianceFix(u, "n", api.LevelRestricted, violation{detail: text.Line(detail), admittedBy: admittingLevel(api.LevelRestricted, detail)})
		if _, document, found := strings.Cut(fix, "<<'EOF'\n"); found {
			document, _, _ = strings.Cut(document, "\nEOF\n")
			if err := yaml.Unmarshal([]byte(document), &appsv1.Deployment{}); err != nil {
				t.Errorf("%v in %s", err, fix)
			}
		}
	})
}
