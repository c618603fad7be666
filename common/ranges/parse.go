package ranges

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/lazy"
)

var spanPattern = lazy.Regexp(`^(\d+)(?:-(\d+)(?::(\d+))?)?$`)

// Parse reads indexes such as 1,5,10-20:2.
func Parse(text string) (Set, error) {
	var spans []Span
	for part := range strings.SplitSeq(text, ",") {
		match := spanPattern().FindStringSubmatch(strings.TrimSpace(part))
		if match == nil {
			return nil, fmt.Errorf("%q is not an index or a range: write, for example, 1-1000 or 1,5,10-20:2", part)
		}
		var numbers [3]ids.Index
		for i, digits := range []string{match[1], cmp.Or(match[2], match[1]), cmp.Or(match[3], "1")} {
			number, err := strconv.ParseUint(digits, 10, 31)
			if err != nil {
				return nil, fmt.Errorf("range %q goes past the highest index, %d", part, ids.MaxIndex)
			}
			numbers[i] = ids.Index(number)
		}
		if numbers[2] == 0 {
			return nil, fmt.Errorf("range %q has a step of 0: use 1 or more", part)
		}
		spans = append(spans, Span{numbers[0], numbers[1], numbers[2]})
	}
	return New(spans...)
}

// ParseArray reads indexes and an optional cap on running tasks, as in 1-1000%10. With no cap, maxRunning is 0.
func ParseArray(text string) (indexes Set, maxRunning uint32, err error) {
	text, capText, capped := strings.Cut(text, "%")
	if capped {
		number, err := strconv.ParseUint(strings.TrimSpace(capText), 10, 31)
		if err != nil || number == 0 {
			return nil, 0, fmt.Errorf("%q is not a cap on running tasks: write 1 or more after the %%, as in 1-1000%%10", capText)
		}
		maxRunning = uint32(number)
	}
	indexes, err = Parse(text)
	return indexes, maxRunning, err
}
