// Package connection finds the cluster that a command should talk to, and the credential to show it.
package connection

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/rpc"
)

// The variables that a client reads.
const (
	HomeVariable    = "STOKER_HOME"
	MastersVariable = "STOKER_MASTERS"
	TokenVariable   = "STOKER_TOKEN"
)

// DefaultTimeout is how long a command looks for a master.
const DefaultTimeout = 30 * time.Second

// ErrNoCluster means that nothing names a cluster, as opposed to a cluster that does not answer.
var ErrNoCluster = errors.New("no cluster is configured: start one with \"stoker up\", or set " + MastersVariable + " and " + TokenVariable)

// Home returns the folder of the client's settings and of a local cluster.
func Home() (string, error) {
	if home := os.Getenv(HomeVariable); home != "" {
		return filepath.Abs(home)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		// Gateways and cron run commands without HOME.
		account, err := user.Current()
		if err != nil {
			return "", fmt.Errorf("this user has no home folder: set %s", HomeVariable)
		}
		home = account.HomeDir
	}
	return filepath.Join(home, ".stoker"), nil
}

// SettingsFile returns the path of the client's settings.
func SettingsFile(home string) string { return filepath.Join(home, "client.toml") }

// ReadSettings reads the client's settings. With no such file, they are the defaults.
func ReadSettings(home string) (config.Settings, error) {
	if _, err := os.Stat(SettingsFile(home)); errors.Is(err, fs.ErrNotExist) {
		return config.Default(), nil
	}
	return config.Load(SettingsFile(home), nil)
}

// Open returns a client of the configured cluster, or ErrNoCluster. It calls no master.
func Open(timeout time.Duration) (*rpc.Client, error) {
	options := rpc.Options{
		Masters:        strings.FieldsFunc(os.Getenv(MastersVariable), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
		Token:          strings.TrimSpace(os.Getenv(TokenVariable)),
		ConnectTimeout: timeout,
	}
	if len(options.Masters) == 0 || options.Token == "" {
		if err := fillFromSettings(&options); err != nil {
			return nil, err
		}
	}
	return rpc.New(options)
}

func fillFromSettings(options *rpc.Options) (err error) {
	var settings config.Settings
	home, homeless := Home()
	if homeless == nil {
		if settings, err = ReadSettings(home); err != nil {
			return err
		}
	}
	if len(options.Masters) == 0 {
		options.Masters = settings.Masters
	}
	switch {
	case len(options.Masters) == 0 && options.Token == "" && settings.TokenFile == "":
		return ErrNoCluster
	case len(options.Masters) == 0:
		// Half a configuration is a mistake, and must not send work to this machine.
		return fmt.Errorf("there is a token but no master to show it to: set %s, or masters in %s", MastersVariable, SettingsFile(cmp.Or(home, "$"+HomeVariable)))
	case options.Token != "":
		return nil
	case settings.TokenFile == "":
		return fmt.Errorf("there is no token for the cluster: set %s, or token_file in %s", TokenVariable, SettingsFile(cmp.Or(home, "$"+HomeVariable)))
	}
	options.Token, err = config.ReadToken(settings.TokenFile)
	return err
}
