package cluster

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"syscall"
)

// From Linux's sock_diag(7), which finds one socket at once where /proc/net/tcp would list all of the machine's.
const (
	afNetlink, netlinkSockDiag = 16, 4
	sockDiagByFamily           = 20
	netlinkRequest             = 1
	inodeOffset                = 84
)

type diagRequest struct {
	Length              uint32
	Type, Flags         uint16
	_                   [8]byte
	Family, Protocol    uint8
	_                   [2]byte
	States              uint32
	Ports               [4]byte
	Source, Destination [16]byte
	_                   uint32
	Cookie              uint64
}

// farSocket names the other end of a loopback connection as /proc/PID/fd does, or is "" if nobody has that open.
func farSocket(conn net.Conn) string {
	near, far := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	request := diagRequest{
		Length: uint32(binary.Size(diagRequest{})), Type: sockDiagByFamily, Flags: netlinkRequest,
		Family: syscall.AF_INET, Protocol: syscall.IPPROTO_TCP, States: ^uint32(0), Cookie: ^uint64(0),
	}
	binary.BigEndian.PutUint16(request.Ports[:], uint16(far.Port))
	binary.BigEndian.PutUint16(request.Ports[2:], uint16(near.Port))
	copy(request.Source[:], far.IP.To4())
	copy(request.Destination[:], near.IP.To4())

	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(afNetlink, syscall.SOCK_DGRAM, netlinkSockDiag)
	if err != nil {
		panic(fmt.Sprint("partitions need sock_diag: ", err))
	}
	kernel := os.NewFile(uintptr(fd), "sock_diag")
	defer kernel.Close()
	reply := make([]byte, 1<<10)
	if err = binary.Write(kernel, binary.NativeEndian, request); err == nil {
		_, err = kernel.Read(reply)
	}
	inode := binary.NativeEndian.Uint32(reply[inodeOffset:])
	if err != nil || binary.NativeEndian.Uint16(reply[4:]) != sockDiagByFamily || inode == 0 {
		return ""
	}
	return fmt.Sprintf("socket:[%d]", inode)
}

func openFiles(pid int) (targets []string) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, _ := os.ReadDir(dir) // the process may have ended
	for _, entry := range entries {
		if target, err := os.Readlink(dir + entry.Name()); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}
