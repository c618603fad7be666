// Package address vets the addresses of masters.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
)

// Check vets the form host:port.
func Check(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || strings.ContainsAny(address, "/@,?# \t\r\n") {
		return fmt.Errorf("%.80q is not an address: write host:port, such as 127.0.0.1:7420", address)
	}
	return nil
}

// IsLoopback goes by the text alone, and looks up no name.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // no host is not loopback
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// OnlyLoopback is the Control of a net.Dialer whose connections have no TLS.
func OnlyLoopback(_, address string, _ syscall.RawConn) error {
	if !IsLoopback(address) {
		return errors.New("not a loopback address, so the token would cross the network in the clear")
	}
	return nil
}
