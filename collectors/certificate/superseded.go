package certificate

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	retiredFolder = regexp.MustCompile(`/(expired|old|backups?|bak)/`)
	retiredName   = regexp.MustCompile(`^(.*?)([-_.]\d{4}-?\d\d-?\d\d[-\dT]*)(\.\w+)?$|^(.*)\.(old|bak|orig|backup)$`)
	revisionPath  = regexp.MustCompile(`^(.*-pod)-(\d+)/`)
)

// superseded returns the items that something newer has replaced. They expire harmlessly, and are not judged.
func superseded(items []*item) map[*item]bool {
	result, exists, newestRevision := map[*item]bool{}, map[string]bool{}, map[string]int{}
	revisionOf := func(path string) (pod string, number int) {
		if match := revisionPath.FindStringSubmatch(path); match != nil {
			number, _ = strconv.Atoi(match[2])
			return match[1], number
		}
		return "", 0
	}
	var files []*item
	scanned := map[string]bool{}
	for _, it := range items {
		if it.revision {
			result[it] = true
		} else if it.Kind == fileKind {
			pod, number := revisionOf(it.Name)
			folder, _ := filepath.Split(it.Name)
			files, exists[it.Name], scanned[folder] = append(files, it), true, true
			newestRevision[pod] = max(newestRevision[pod], number)
		}
	}
	for _, it := range files {
		folder, name := filepath.Split(it.Name)
		pod, number := revisionOf(it.Name)
		match := retiredName.FindStringSubmatch(name)
		inRetiredFolder := retiredFolder.FindStringIndex("/" + it.Name)
		besideCurrent := match != nil &&
			(exists[folder+match[1]+"-current"+match[3]] || exists[folder+match[1]+match[3]+match[4]])
		kubeletRotates := exists[folder+"kubelet-server-current.pem"] ||
			exists[folder+"kubelet-client-current.pem"] && strings.Contains(subjectOf(it), "@")
		switch {
		case number < newestRevision[pod]:
		case besideCurrent:
		case name == "kubelet.crt" && kubeletRotates:
			// The kubelet signs this one itself, and nothing verifies it.
		case inRetiredFolder != nil && scanned[it.Name[:inRetiredFolder[0]]]:
			// Without files in the folder above, the user asked for the old ones.
		default:
			continue
		}
		result[it] = true
	}
	return result
}

func subjectOf(it *item) string {
	if main := it.main(); main != nil {
		return main.Subject
	}
	return ""
}
