//go:build !linux

package local

import "syscall"

const supported = false

func tie(*syscall.SysProcAttr) {}

func withholdFiles() {}
