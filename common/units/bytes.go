// Package units reads and writes sizes and durations as users type them.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/stoker/stoker/common/lazy"
)

// Bytes is a size.
type Bytes int64

// All units are binary, however they are spelled.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

var (
	sizePattern = lazy.Regexp(`^(\d+\.?\d*|\.\d+) *(?:([kmgtp])i?b?|b)$`)
	sizeUnits   = map[string]Bytes{"": 1, "k": KiB, "m": MiB, "g": GiB, "t": TiB, "p": PiB}
)

// ParseBytes reads a size such as 512M, 1.5G, 2GiB or 2gb.
func ParseBytes(text string) (Bytes, error) {
	match := sizePattern().FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size: write a number with a unit (K, M, G or T), such as 512M or 1.5G", text)
	}
	number, _ := strconv.ParseFloat(match[1], 64) // overflow gives +Inf, which is refused below
	size := math.Ceil(number * float64(sizeUnits[match[2]]))
	if size > float64(PiB) {
		return 0, fmt.Errorf("size %q is above the limit of 1P", text)
	}
	return Bytes(size), nil
}

// String rounds the size for people.
func (b Bytes) String() string {
	return strings.Replace(humanize.IBytes(uint64(max(b, 0))), ".0 ", " ", 1)
}

// MarshalText writes the exact size, in the largest unit that divides it.
func (b Bytes) MarshalText() ([]byte, error) {
	unit := 0
	for ; b != 0 && b%1024 == 0 && unit < 5; unit++ {
		b /= 1024
	}
	return fmt.Appendf(nil, "%d%c", b, "BKMGTP"[unit]), nil
}

// UnmarshalText is ParseBytes.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = ParseBytes(string(text))
	return err
}
