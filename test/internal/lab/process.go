package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Process is a program that runs until it is stopped or the test ends.
type Process struct {
	*exec.Cmd
	log    string
	exited chan struct{}
}

// Start starts a program on a host. Leading NAME=value words are its environment, PWD its folder.
func (l *Lab) Start(host *Host, words ...string) *Process {
	l.T.Helper()
	return l.start(host, nil, words)
}

func (l *Lab) start(host *Host, attributes *syscall.SysProcAttr, words []string) *Process {
	l.T.Helper()
	environment, folder := os.Environ(), l.Dir
	for strings.Contains(words[0], "=") {
		if given, ok := strings.CutPrefix(words[0], "PWD="); ok {
			folder = given
		}
		environment, words = append(environment, words[0]), words[1:]
	}
	name := filepath.Base(words[0])
	log, err := os.CreateTemp(l.Dir, name+"-*.log")
	Check(l.T, err)
	defer log.Close()
	p := &Process{Cmd: exec.Command(words[0], words[1:]...), log: log.Name(), exited: make(chan struct{})}
	p.Env, p.Dir, p.Stdout, p.Stderr = environment, folder, log, log
	p.SysProcAttr = attributes
	Check(l.T, host.do(p.Start))
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	l.T.Cleanup(func() {
		died := p.Exited() && p.ProcessState.ExitCode() > 0
		p.Stop(syscall.SIGKILL)
		if output := p.Log(); l.T.Failed() && (died || name == "blindspot-exporter") {
			l.T.Logf("end of the log of %s:\n%s", name, output[max(0, len(output)-3000):])
		}
	})
	return p
}

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) { _ = p.Process.Signal(signal) }

// Stop sends a signal, and waits for the exit code.
func (p *Process) Stop(signal syscall.Signal) int {
	p.Signal(signal)
	<-p.exited
	return p.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Log returns all that it has printed.
func (p *Process) Log() string {
	output, _ := os.ReadFile(p.log)
	return string(output)
}
