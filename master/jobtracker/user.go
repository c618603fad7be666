package jobtracker

import (
	"google.golang.org/protobuf/proto"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// SetUser changes a local user's caps.
func (t *Turn) SetUser(call Call, req *stokerv1.SetUserRequest) (Reply[*stokerv1.SetUserResponse], error) {
	return onceOnly(t, call.key("set user"), &stokerv1.SetUserResponse{}, func() error {
		if err := ids.CheckName("user", req.GetName()); err != nil {
			return invalid(err)
		}
		owner := state.Owner{Class: ids.Local, User: ids.User(req.GetName())}
		t.draft.SaveUser(&stokerv1.User{Name: req.GetName(), Caps: mergeCaps(t.draft.Caps(owner), req.GetCaps())})
		t.recallAccount(owner)
		return nil
	})
}

// mergeCaps keeps the caps that changes leaves out, and removes those that it makes negative.
func mergeCaps(old, changes *stokerv1.Caps) *stokerv1.Caps {
	merged := &stokerv1.Caps{}
	proto.Merge(merged, old)
	proto.Merge(merged, changes)
	for _, limit := range []**int64{&merged.RunningCpus, &merged.WaitingTasks, &merged.Holds, &merged.ReservedCpus} {
		if *limit != nil && **limit < 0 {
			*limit = nil
		}
	}
	return merged
}

// recallAccount follows a change of caps, which the account's leases may now exceed (P9).
func (t *Turn) recallAccount(account state.Owner) {
	for _, job := range t.draft.LeasedJobs() {
		if job.Owner.Account() == account {
			t.recallLeases(job.ID)
		}
	}
}
