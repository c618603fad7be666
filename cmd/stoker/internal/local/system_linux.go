package local

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"
)

// supported reports whether masters and workers run on this system.
const supported = true

// tie makes the child end with the thread that starts it.
func tie(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// withholdFiles keeps the files that this process inherited from its children. A member that held its starter's pipe
// or lock open would block whoever waits on that.
func withholdFiles() {
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // it needs Linux 5.11
}
