package jobtracker

import (
	"slices"
	"time"

	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Restore returns a state from the past, made fit to replace live, and how many jobs it paused.
//
// Workers may have done anything since, so every session ends, and no job goes on until an administrator says so.
// After the loss of a majority the survivor's state may be behind too: pass it as both.
func Restore(past, live *state.State, now time.Time) (*state.State, int) {
	t := &Turn{draft: state.NewDraft(past.NewEpoch(live, state.TimeOf(now)), state.TimeOf(now))}
	for _, offer := range slices.Collect(t.draft.OpenOffers()) {
		t.endOffer(offer, stokerv1.OfferState_OFFER_STATE_EXPIRED)
	}
	for _, node := range slices.Collect(t.draft.Nodes("")) {
		t.lose(node.Name, "the cluster was restored to an earlier state")
	}
	t.settleDependencies()
	paused := 0
	for _, job := range slices.Collect(t.draft.UnfinishedJobs(0, false)) {
		if !job.Controls.GetPaused() || job.Controls.GetRestored() {
			t.control(job.ID, func(c *statepb.Controls) { c.Paused, c.Restored = true, true })
			paused++
		}
	}
	_, restored := t.draft.Seal(0)
	return restored, paused
}

// ResumeRestoredJobs unpauses the jobs that a restore paused, and no others.
func (t *Turn) ResumeRestoredJobs(call Call, _ *stokerv1.ResumeRestoredJobsRequest) (Reply[*stokerv1.ResumeRestoredJobsResponse], error) {
	return once(t, call.key("resume restored"), func() (jobs uint64, _ error) {
		for _, job := range slices.Collect(t.draft.UnfinishedJobs(0, false)) {
			if job.Controls.GetRestored() {
				t.control(job.ID, func(c *statepb.Controls) { c.Paused, c.Restored = false, false })
				jobs++
			}
		}
		return jobs, nil
	}, func(jobs uint64) *stokerv1.ResumeRestoredJobsResponse {
		return &stokerv1.ResumeRestoredJobsResponse{Jobs: uint32(jobs)}
	})
}
