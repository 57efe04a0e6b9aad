package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
)

// In the lab's user namespace, ID 0 is the user who started it. The next nodeIDs
// belong to nobody on the machine, and are all that a node's own namespace maps.
const (
	nodeRoot = 1
	nodeIDs  = 65536
)

const subordinateHelp = `The lab's nodes need root, or 65536 subordinate IDs and newuidmap (%w). Get them with:
  sudo apt-get install uidmap
  sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 "$USER"`

// mapIDs writes the ID maps of a process that waits in a new user namespace.
func mapIDs(pid int, withNodes bool) error {
	switch {
	case !withNodes:
		return writeMaps(pid, "")
	case os.Getuid() == 0:
		const unprivileged = 100000
		return writeMaps(pid, fmt.Sprintln(nodeRoot, unprivileged, nodeIDs))
	}
	if err := mapSubordinate(pid, "newuidmap", "/etc/subuid", os.Getuid()); err != nil {
		return fmt.Errorf(subordinateHelp, err) //nolint:staticcheck // a message for people
	}
	return mapSubordinate(pid, "newgidmap", "/etc/subgid", os.Getgid())
}

// writeMaps maps the caller to 0. Only root may add more.
func writeMaps(pid int, more string) error {
	write := func(file, content string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), []byte(content), 0)
	}
	setgroups := "allow"
	if more == "" {
		setgroups = "deny" // the kernel's condition for a map written without privilege
	}
	return errors.Join(
		write("setgroups", setgroups),
		write("uid_map", fmt.Sprintln(0, os.Getuid(), 1)+more),
		write("gid_map", fmt.Sprintln(0, os.Getgid(), 1)+more),
	)
}

func mapSubordinate(pid int, program, ranges string, own int) error {
	first, err := firstSubordinate(ranges)
	if err != nil {
		return err
	}
	arguments := strings.Fields(fmt.Sprintln(pid, 0, own, 1, nodeRoot, first, nodeIDs))
	if output, err := exec.Command(program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

// firstSubordinate returns the start of the user's first range that is large enough.
func firstSubordinate(path string) (string, error) {
	me, err := user.Current()
	if err != nil {
		return "", err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(content)) {
		owner, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		first, size, _ := strings.Cut(rest, ":")
		if n, _ := strconv.Atoi(size); n >= nodeIDs && (owner == me.Username || owner == me.Uid) {
			return first, nil
		}
	}
	return "", fmt.Errorf("%s has none for %s", path, me.Username)
}
