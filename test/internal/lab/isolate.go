package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
)

const (
	insideVariable = "BLINDSPOT_LAB_ROOT"
	namespacesHelp = `The lab needs unprivileged user namespaces, and this system refuses them (%v).
Allow them with one of these, or run as root outside a container:
  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0   # Ubuntu 23.10 and later
  sudo sysctl kernel.unprivileged_userns_clone=1               # older Debian
  sudo sysctl user.max_user_namespaces=15000                   # RHEL
A container needs --privileged.
`
)

// Inside reports whether this process is the isolated copy.
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Root returns the root of the repository.
func Root() string { return os.Getenv(insideVariable) }

// Isolate runs this program again in new user, mount, network and PID namespaces,
// and returns in that copy only. There it cannot reach the machine's network, and
// when it ends, however it ends, the kernel ends every process that it started.
// The copy inherits the files, as descriptors 3 and up.
func Isolate(files ...*os.File) {
	if !Inside() {
		code, err := runIsolated(files)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
		os.Exit(code)
	}
	if err := errors.Join(syscall.Mount("proc", "/proc", "proc", 0, ""), exec.Command("ip", "link", "set", "lo", "up").Run()); err != nil {
		fmt.Fprintf(os.Stderr, namespacesHelp, err)
		os.Exit(1)
	}
}

func runIsolated(files []*os.File) (int, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return 0, fmt.Errorf("the lab needs go on PATH: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	scratch, err := os.MkdirTemp("", "lab")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)

	tools := cmp.Or(os.Getenv("TOOLS"), filepath.Join(root, ".tools"))
	_ = os.Setenv("TOOLS", tools)
	_ = os.Setenv("PATH", strings.Join([]string{scratch, filepath.Join(tools, "bin"), os.Getenv("PATH"), "/usr/sbin", "/sbin"}, ":"))
	if err := Require("ip", "nft", "etcd", "kube-apiserver", "kube-controller-manager", "prometheus", "alertmanager"); err != nil {
		return 0, err
	}
	if err := buildExporter(root, scratch); err != nil {
		return 0, err
	}

	runtime.LockOSThread() // Pdeathsig follows the thread
	child := exec.Command("/proc/self/exe", os.Args[1:]...)
	child.Stdout, child.Stderr, child.ExtraFiles = os.Stdout, os.Stderr, files
	child.Env = append(slices.DeleteFunc(os.Environ(), leaksIn), insideVariable+"="+root, "TMPDIR="+scratch, "HOME="+scratch)
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	if err := child.Start(); err != nil {
		return 0, fmt.Errorf(namespacesHelp, err) //nolint:staticcheck // a message for people
	}
	go func() {
		<-interrupts
		_ = child.Process.Kill()
	}()
	_ = child.Wait()
	if code := child.ProcessState.ExitCode(); code >= 0 {
		return code, nil
	}
	return 1, nil
}

// leaksIn recognises the variables that would point the lab's programs at the user's own systems.
func leaksIn(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasSuffix(name, "_PROXY") || slices.ContainsFunc([]string{"KUBE", "AWS_", "GOOGLE_", "GCE_", "HELM_", "XDG_"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}

// Require returns an error that says how to get the programs that are missing.
func Require(programs ...string) error {
	debianPackages := map[string]string{"ip": "iproute2", "nft": "nftables", "openssl": "openssl", "chromium": "chromium", "jq": "jq", "time": "time"}
	var errs []error
	for _, program := range programs {
		remedy := "make test, which fetches it"
		if name := debianPackages[program]; name != "" {
			remedy = "sudo apt-get install " + name
		}
		if _, err := exec.LookPath(program); err != nil {
			errs = append(errs, fmt.Errorf("the lab needs %s. Get it with: %s", program, remedy))
		}
	}
	return errors.Join(errs...)
}

// buildExporter builds the real binary, with the race detector if this program has it.
func buildExporter(root, folder string) error {
	build := exec.Command("go", "build", "-o", filepath.Join(folder, "blindspot-exporter"))
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build.Args = append(build.Args, "-race")
	} else {
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // as it is released
	}
	build.Dir, build.Stdout, build.Stderr = root, os.Stderr, os.Stderr
	return build.Run()
}
