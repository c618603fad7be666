package connection

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
)

func TestHomeNeedsNoHOME(t *testing.T) {
	t.Setenv(HomeVariable, "")
	t.Setenv("HOME", "")
	account, err := user.Current()
	if err != nil {
		t.Skip("this user has no account:", err)
	}
	if home, err := Home(); home != filepath.Join(account.HomeDir, ".stoker") || err != nil {
		t.Errorf("got %q, %v", home, err)
	}
}

func TestOpenTellsNoClusterFromABrokenConfiguration(t *testing.T) {
	for _, c := range []struct{ settings, masters, token, want string }{
		{want: ErrNoCluster.Error()},
		{settings: `log_level = "warn"`, want: ErrNoCluster.Error()},
		{settings: "not toml", want: "client.toml"},
		{settings: `token_file = "token"`, want: "no master"},
		{masters: "127.0.0.1:1", want: "no token"},
		{masters: "127.0.0.1:1,nowhere", token: "t", want: `"nowhere" is not an address`},
		{settings: "not toml", masters: "127.0.0.1:1, 127.0.0.1:2", token: "t\r\n"},
		{settings: `masters = ["127.0.0.1:1"]`, token: "t"},
	} {
		home := t.TempDir()
		t.Setenv(HomeVariable, home)
		t.Setenv(MastersVariable, c.masters)
		t.Setenv(TokenVariable, c.token)
		if c.settings != "" {
			if err := os.WriteFile(SettingsFile(home), []byte(c.settings), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		_, err := Open(DefaultTimeout)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) ||
			errors.Is(err, ErrNoCluster) != (c.want == ErrNoCluster.Error()) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
