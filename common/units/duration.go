package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/stoker/stoker/common/lazy"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// MaxDuration keeps every deadline far from overflow.
const MaxDuration = 3650 * Day

var (
	clockPattern    = lazy.Regexp(`^(\d+):([0-5]\d):([0-5]\d)$`)
	durationPattern = lazy.Regexp(`^(?:(\d+(?:\.\d+)?)d)?((?:\d+(?:\.\d+)?(?:h|ms|m|s|us|ns))*)$`)
)

// ParseDuration reads a duration such as 90s, 1h30m, 2d or 01:30:00.
func ParseDuration(text string) (time.Duration, error) {
	plain := clockPattern().ReplaceAllString(strings.ToLower(strings.TrimSpace(text)), "${1}h${2}m${3}s")
	match := durationPattern().FindStringSubmatch(plain)
	if match == nil || plain == "" {
		return 0, fmt.Errorf("%q is not a duration: write a number with a unit (s, m, h or d), such as 90s, 1h30m or 2d, or 01:30:00", text)
	}
	days, _ := strconv.ParseFloat("0"+match[1], 64) // overflow gives +Inf, which is refused below
	whole := time.Duration(math.Round(min(days*float64(Day), float64(2*MaxDuration))))
	rest, err := time.ParseDuration("0s" + match[2])
	if err != nil || rest > MaxDuration-whole {
		return 0, fmt.Errorf("duration %q is above the limit of %s", text, FormatDuration(MaxDuration))
	}
	return whole + rest, nil
}

// FormatDuration writes d exactly, with no unit that is zero: 2d, 1h30m, 1.5s.
func FormatDuration(d time.Duration) string {
	var text string
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.size {
			text += fmt.Sprintf("%d%s", d/unit.size, unit.name)
			d %= unit.size
		}
	}
	if d != 0 || text == "" {
		text += strings.Replace(d.String(), "µ", "u", 1)
	}
	return text
}

// About writes d to the two units that people care for: 3d4h, 12m30s, 2.5s, 40ms.
func About(d time.Duration) string {
	precision := time.Millisecond
	switch {
	case d >= Day:
		precision = time.Hour
	case d >= time.Hour:
		precision = time.Minute
	case d >= 10*time.Second:
		precision = time.Second
	case d >= time.Second:
		precision = 100 * time.Millisecond
	}
	return FormatDuration(max(d, 0).Round(precision))
}

// Duration is a time.Duration in a settings file.
type Duration struct{ time.Duration }

func (d Duration) String() string { return FormatDuration(d.Duration) }

// MarshalText is FormatDuration.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is ParseDuration.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = ParseDuration(string(text))
	return err
}
