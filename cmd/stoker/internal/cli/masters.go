package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stoker/stoker/cmd/stoker/internal/display"
	"github.com/stoker/stoker/cmd/stoker/internal/listing"
	"github.com/stoker/stoker/common/address"
	"github.com/stoker/stoker/rpc/stokerv1"
)

func mastersCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "masters",
		Short:   "List the masters, and which of them leads",
		Example: "  stoker masters",
	}
	asJSON := addJSONFlag(command)
	command.RunE = onlineAlone(func(s session) error {
		reply, err := s.Quorum().ListMasters(s.ctx, &stokerv1.ListMastersRequest{})
		return masterList.write(s.out, *asJSON, listing.Of(reply.GetMasters(), err))
	})
	command.AddCommand(addMasterCommand(), &cobra.Command{
		Use:               "remove NAME",
		Short:             "Take a master out of the quorum",
		Example:           "  stoker masters remove master-2",
		ValidArgsFunction: completeMasters,
		RunE:              online(one(parseText), session.removeMaster),
	})
	return command
}

// removeMaster looks for the name first: the call succeeds for any that is not a member's, as its repeat must.
func (s session) removeMaster(name string) error {
	reply, err := s.Quorum().ListMasters(s.ctx, &stokerv1.ListMastersRequest{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(reply.Masters, func(m *stokerv1.Master) bool { return m.Name == name }) {
		return fmt.Errorf("no master is named %q: `stoker masters` lists them", name)
	}
	_, err = s.Quorum().RemoveMaster(s.ctx, &stokerv1.RemoveMasterRequest{Name: name})
	return err
}

func addMasterCommand() *cobra.Command {
	parse := func(command *cobra.Command, words []string) (*stokerv1.AddMasterRequest, error) {
		if len(words) != 2 {
			return nil, wrongCount(command, words)
		}
		return &stokerv1.AddMasterRequest{Name: words[0], Address: words[1]}, address.Check(words[1])
	}
	return &cobra.Command{
		Use:   "add NAME ADDRESS",
		Short: "Add a master to the quorum",
		Long: `Add a master to the quorum. Start it first, with master.join = true.
It gets its vote once it has caught up.`,
		Example:           "  stoker masters add master-4 127.0.0.1:7424",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: online(parse, func(s session, request *stokerv1.AddMasterRequest) error {
			_, err := s.Quorum().AddMaster(s.ctx, request)
			return err
		}),
	}
}

var masterList = listFormat[*stokerv1.Master, masterObject]{
	header: []string{"NAME", "ADDRESS", "ROLE", "VOTER", "BEHIND", "VERSION"},
	cells: func(m *stokerv1.Master) []any {
		return []any{m.Name, m.Address, display.Enum(m.Role), yesOrNo(m.Voter), m.Behind, m.Version}
	},
	object: func(m *stokerv1.Master) masterObject {
		return masterObject{m.Name, m.Address, display.Enum(m.Role), m.Voter, m.Behind, m.Version}
	},
}

type masterObject struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Role    string `json:"role"`
	Voter   bool   `json:"voter"`
	Behind  uint64 `json:"behind"`
	Version string `json:"version"`
}
