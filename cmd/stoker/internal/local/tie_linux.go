package local

import "syscall"

// supported reports whether masters and workers run on this system.
const supported = true

// tie makes the child end with the thread that starts it.
func tie(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
