package cli

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/stoker/stoker/cmd/stoker/internal/machine"
	"github.com/stoker/stoker/common/pki"
	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/master"
	"github.com/stoker/stoker/worker"
)

func masterCommand() *cobra.Command {
	command := serving(machine.Attend(pki.Master, master.Run), &cobra.Command{
		Use:   "master --config FILE",
		Short: "Run a master",
		Long: `Run a master, with its log on standard error. On SIGTERM or Ctrl-C a leader
hands over before it stops.`,
		Example: "  stoker master --config /etc/stoker/master.toml --set queue.guard=off",
	})
	command.AddCommand(recoverCommand())
	return command
}

func workerCommand() *cobra.Command {
	return serving(machine.Attend(pki.Worker, worker.Run), &cobra.Command{
		Use:   "worker --config FILE",
		Short: "Run a worker",
		Long: `Run a worker, with its log on standard error. On SIGTERM or Ctrl-C it gives
back its leases and stops its tasks, which then run elsewhere.`,
		Example: "  stoker worker --config /etc/stoker/worker.toml --set worker.cpus=16",
	})
}

func loginCommand() *cobra.Command {
	return serving(machine.Attend(pki.Login, machine.RunLogin), &cobra.Command{
		Use:   "login --config FILE",
		Short: "Run a login node's service",
		Long: `Run a login node's service, with its log on standard error. It lets the
machine's users reach the cluster as themselves, with no token.`,
		Example: "  stoker login --config /etc/stoker/login.toml",
	})
}

// serving makes command run a member of a cluster until a signal asks it to stop. A second signal ends it at once.
func serving(run machine.Runner, command *cobra.Command) *cobra.Command {
	load := addSettingsFlags(command)
	command.Args = noArguments
	command.RunE = func(command *cobra.Command, _ []string) error {
		settings, err := load()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		return run(ctx, settings, hclog.New(&hclog.LoggerOptions{
			Name: command.Name(), Level: hclog.LevelFromString(settings.LogLevel), Output: command.ErrOrStderr(),
		}))
	}
	return command
}

// addSettingsFlags adds --config and --set, and returns the function that reads the settings which they name.
func addSettingsFlags(command *cobra.Command) (load func() (config.Settings, error)) {
	path := command.Flags().String("config", "", "the settings, a TOML `FILE`")
	var overrides []string
	addSetFlag(command, &overrides)
	return func() (config.Settings, error) { return config.Load(*path, overrides) }
}

func addSetFlag(command *cobra.Command, overrides *[]string) {
	command.Flags().StringArrayVar(overrides, "set", nil, "override one setting, as `KEY=VALUE`; repeatable")
}
