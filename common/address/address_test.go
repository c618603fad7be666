package address_test

import (
	"testing"

	"github.com/stoker/stoker/common/address"
)

func TestCheck(t *testing.T) {
	for text, valid := range map[string]bool{
		"127.0.0.1:7420": true, "localhost:1": true, "[::1]:7420": true,
		"": false, "localhost": false, "localhost:http": false, "localhost:65536": false, "::1:7420": false,
		"http://localhost:7420": false, "ann@localhost:7420": false, "a,b:7420": false, "localhost:7420\n": false,
	} {
		if err := address.Check(text); (err == nil) != valid {
			t.Errorf("Check(%q) = %v", text, err)
		}
	}
}
