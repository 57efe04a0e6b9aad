package lab

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
)

// machine is a host in a user namespace of its own, which maps only IDs that have no
// rights outside. Its root can change no sysctl, cgroup or file of the real machine.
type machine struct {
	*Host
	// init holds the namespaces. When it ends, so does every process in its PID namespace.
	init *Process
}

// newMachine runs a shell script as its first process. Leading NAME=value words are its environment.
func (l *Lab) newMachine(ip, script string, environment ...string) machine {
	l.T.Helper()
	unprivileged := []syscall.SysProcIDMap{{HostID: nodeRoot, Size: nodeIDs}}
	process := l.start(l.Node, &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS |
			syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: unprivileged, GidMappings: unprivileged, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{},
	}, append(environment, "PWD=/", "bash", "-ec", script+"\necho ready; while :; do sleep 1000; done"))
	l.Eventually("machine "+ip, func() error {
		if process.Exited() {
			l.T.Fatalf("machine %s did not start: %s", ip, process.Log())
		}
		return Expect(process.Log() == "ready\n", "%s", process.Log())
	})
	namespace := Must(os.Open(fmt.Sprintf("/proc/%d/ns/net", process.Process.Pid)))
	l.T.Cleanup(func() { _ = namespace.Close() })
	m := machine{&Host{t: l.T, namespace: namespace, IP: ip}, process}
	m.configure("link set lo up")
	return m
}

// asRoot returns the command line that runs words as the machine's root, in the namespaces that nsenter's flags name.
func (m machine) asRoot(namespaces []string, words ...string) []string {
	return slices.Concat([]string{"nsenter", "--target=" + strconv.Itoa(m.init.Process.Pid), "--user"}, namespaces, words)
}
