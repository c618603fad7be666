// Package address vets the addresses of masters.
package address

import (
	"fmt"
	"net"
	"strconv"
	"strings"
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
