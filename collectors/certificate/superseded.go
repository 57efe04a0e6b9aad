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

// trustStoreSize is the number of roots from which a folder counts as one bundle, such as /etc/ssl/certs.
const trustStoreSize = 50

// superseded returns the items that something newer has replaced, and the single
// roots of a trust store. They expire harmlessly, and are not judged.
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
	scanned, roots := map[string]bool{}, map[string]int{}
	for _, it := range items {
		if it.revision {
			result[it] = true
		} else if it.Kind == fileKind {
			pod, number := revisionOf(it.Name)
			folder, _ := filepath.Split(it.Name)
			files, exists[it.Name], scanned[folder] = append(files, it), true, true
			newestRevision[pod] = max(newestRevision[pod], number)
			if isLoneRoot(it) {
				roots[folder]++
			}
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
		case roots[folder] >= trustStoreSize && isLoneRoot(it):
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

// isLoneRoot includes roots of version 1, which cannot say that they are CAs.
func isLoneRoot(it *item) bool {
	main := it.main()
	alone := it.path != nil || len(it.bundle) == 1
	return main != nil && main.SelfIssued && alone && !it.holdsKey && (main.IsCA || len(main.Names) == 0)
}

func subjectOf(it *item) string {
	if main := it.main(); main != nil {
		return main.Subject
	}
	return ""
}
