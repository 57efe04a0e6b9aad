package facts

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// ShowUser returns a person's name as the policy has it: "keep", "hash" or "drop".
// It leaves the names of machines, which start with "system:", as they are.
func ShowUser(policy, user string) string {
	switch {
	case user == "" || strings.HasPrefix(user, "system:"):
	case policy == "hash":
		return fmt.Sprintf("user-%.6x", sha256.Sum256([]byte(user)))
	case policy == "drop":
		return "user"
	}
	return user
}
