package finding

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Complete gives folded findings what is derived from the rest: their ID and the text of their fix.
func Complete(findings []Finding) {
	// One reason may hold of one object for several causes. The least cause gets the plain ID.
	least := make(map[string]Cause, len(findings))
	for i := range findings {
		f := &findings[i]
		f.ID = digest(string(f.Reason), f.Kind, f.Namespace, f.Name, f.Item)
		least[f.ID] = min(cmp.Or(least[f.ID], f.Cause), f.Cause)
	}
	for i := range findings {
		f := &findings[i]
		if f.Cause != least[f.ID] {
			f.ID = digest(f.ID, string(f.Cause))
		}
		f.Fix = f.Steps.String()
	}
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
