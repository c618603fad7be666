package signals

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNumbersAreThoseOfLinux(t *testing.T) {
	for number := int32(1); number < 32; number++ {
		name := unix.SignalName(syscall.Signal(number))
		if parsed, err := Parse(name); Name(number) != name || parsed != number || err != nil {
			t.Errorf("%d is %s, and %s reads as %d, %v", number, Name(number), name, parsed, err)
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]int32{"usr1": 10, "15": 15, "64": 64, "0": 0, "65": 0, "": 0, "SIG": 0, "USR3": 0} {
		if got, err := Parse(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}
