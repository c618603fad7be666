// Package lazy keeps work out of start-up, which every command pays for and which is most of a short one's time.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp is regexp.MustCompile at the first call.
func Regexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
