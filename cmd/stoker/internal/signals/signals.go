// Package signals names signals as Linux numbers them, whatever system the client runs on.
package signals

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// names[n-1] is signal n.
var names = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
	CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

const highest = 64

// Parse reads a signal such as USR1, sigusr1 or 10.
func Parse(text string) (int32, error) {
	if number, err := strconv.Atoi(text); err == nil && 1 <= number && number <= highest {
		return int32(number), nil
	}
	if at := slices.Index(names, strings.TrimPrefix(strings.ToUpper(text), "SIG")); at >= 0 {
		return int32(at + 1), nil
	}
	return 0, fmt.Errorf("%q is not a signal: write a name such as TERM or USR1, or a number from 1 to %d", text, highest)
}

// Name returns a name such as SIGUSR1.
func Name(number int32) string {
	if number < 1 || int(number) > len(names) {
		return fmt.Sprintf("signal %d", number)
	}
	return "SIG" + names[number-1]
}
