package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stoker/stoker/common/spelling"
)

// group makes a command that only holds others. Alone it prints its help.
func group(command *cobra.Command, children ...*cobra.Command) *cobra.Command {
	command.Args = noArguments
	command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	command.AddCommand(children...)
	return command
}

// addHelp adds the library's help command, and has it refuse a command that there is not.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, err := root.Find([]string{"help"})
	must(err)
	help.Short, help.Long, help.Example = "Show a command's help", "", "  stoker help grid add"
	help.Args = func(_ *cobra.Command, words []string) error {
		command, rest, err := root.Find(words)
		return cmp.Or(err, noArguments(command, rest))
	}
}

func noArguments(command *cobra.Command, arguments []string) error {
	if len(arguments) == 0 {
		return nil
	}
	if !command.HasSubCommands() {
		return fmt.Errorf("%s takes no arguments, and got %q", command.Name(), arguments[0])
	}
	var names []string
	for _, child := range command.Commands() {
		if slices.Contains(child.SuggestFor, arguments[0]) {
			return fmt.Errorf("unknown command %q: did you mean %s?", arguments[0], child.Name()) //nolint:staticcheck // it is a question
		}
		if !child.Hidden {
			names = append(names, child.Name())
		}
	}
	return fmt.Errorf("unknown command %q%s", arguments[0], suggestion(arguments[0], names, ""))
}

func explainFlagError(command *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if words := command.Flags().Args(); command.HasSubCommands() && len(words) > 0 {
		return noArguments(command, words) // the flag may be right for the command that was meant
	}
	word, dashes := unknown.GetSpecifiedName(), "--"
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		word, dashes = letters, "-"
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return fmt.Errorf("unknown flag %s%s%s", dashes, word, suggestion(word, names, "--"))
}

// suggestion names the candidate that word was probably meant to be, if there is one.
func suggestion(word string, candidates []string, prefix string) string {
	word = strings.ToLower(word)
	nearest, edits := spelling.Nearest(word, candidates)
	if edits > 1 {
		for _, candidate := range candidates {
			if strings.HasPrefix(candidate, word) || strings.HasPrefix(word, candidate) || strings.HasSuffix(word, candidate) {
				nearest, edits = candidate, 0
				break
			}
		}
	}
	if edits > max(2, len(word)/2) || edits >= len(word) {
		return ""
	}
	return fmt.Sprintf(": did you mean %s%s?", prefix, nearest)
}
