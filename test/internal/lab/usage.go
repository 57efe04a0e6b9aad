package lab

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func (p *Process) proc(file string) string {
	return string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Process.Pid, file))))
}

// Memory returns a field of the running process's status in MiB: VmHWM for its peak RSS, VmRSS or RssAnon.
func (p *Process) Memory(field string) float64 {
	return Must(strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(p.proc("status"))[1], 64)) / 1024
}

// CPU returns the user and system time that the running process has used.
func (p *Process) CPU() time.Duration {
	const userField, tick = 11, 10 * time.Millisecond
	_, rest, _ := strings.Cut(p.proc("stat"), ") ")
	fields := strings.Fields(rest)
	return time.Duration(Must(strconv.Atoi(fields[userField]))+Must(strconv.Atoi(fields[userField+1]))) * tick
}

// Descriptors returns how many files and sockets the running process has open.
func (p *Process) Descriptors() int {
	return len(Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))))
}
