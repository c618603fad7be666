package jobtracker

import (
	"cmp"
	"slices"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/master/state"
	"github.com/stoker/stoker/master/state/statepb"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// DrainNode takes a node out of service. The scheduler then recalls its leases.
func (t *Turn) DrainNode(call Call, req *stokerv1.DrainNodeRequest) (Reply[*stokerv1.DrainNodeResponse], error) {
	return onceOnly(t, call.key("drain"), &stokerv1.DrainNodeResponse{}, func() error {
		node, err := t.findNode(req.GetNode())
		if err != nil {
			return err
		}
		if len(req.GetReason()) > maxDetailBytes {
			return refuse(connect.CodeInvalidArgument, "the reason is longer than the limit of %d bytes", maxDetailBytes)
		}
		t.draft.SetService(node.Name, true, cmp.Or(req.GetReason(), "drained by "+string(call.Caller.User)))
		t.dropShares(node.Name)
		return nil
	})
}

// ResumeNode puts a node back in service.
func (t *Turn) ResumeNode(call Call, req *stokerv1.ResumeNodeRequest) (Reply[*stokerv1.ResumeNodeResponse], error) {
	return onceOnly(t, call.key("resume"), &stokerv1.ResumeNodeResponse{}, func() error {
		node, err := t.findNode(req.GetNode())
		if err == nil {
			t.draft.SetService(node.Name, false, "")
		}
		return err
	})
}

// RemoveNode forgets a node whose worker is not running.
func (t *Turn) RemoveNode(call Call, req *stokerv1.RemoveNodeRequest) (Reply[*stokerv1.RemoveNodeResponse], error) {
	return onceOnly(t, call.key("remove node"), &stokerv1.RemoveNodeResponse{}, func() error {
		node, err := t.findNode(req.GetNode())
		if err != nil {
			return err
		}
		if !node.Gone() && node.Presence != statepb.Presence_PRESENCE_SILENT {
			return refuse(connect.CodeFailedPrecondition, "the worker of node %s is running, and would register again: drain the node, stop its worker, then remove it", node.Name)
		}
		t.lose(node.Name, "its node was removed")
		t.draft.RemoveNode(node.Name)
		delete(t.tracker.contacts, node.Name)
		return nil
	})
}

func (t *Turn) findNode(name string) (*state.Node, error) {
	if node := t.draft.Node(ids.Node(name)); node != nil {
		return node, nil
	}
	return nil, refuse(connect.CodeNotFound, "there is no node %.80q: list them with \"stoker nodes\"", name)
}

func (t *Turn) lose(node ids.Node, why string) {
	t.vacate(node, why)
	t.draft.SetPresence(node, statepb.Presence_PRESENCE_LOST)
}

// vacate ends a node's session: its attempts are lost (F4), and its holds and shares are gone (R4).
// A lease may have started unreported, so it too counts as an attempt.
func (t *Turn) vacate(name ids.Node, why string) {
	for _, p := range slices.Collect(t.draft.PlacementsOn(t.draft.Node(name), 0)) {
		result := &stokerv1.Result{Outcome: &stokerv1.Outcome{Cause: stokerv1.Cause_CAUSE_LOST, Detail: why}, Ran: durationpb.New(t.draft.Now.Since(p.Since))}
		if p.Lease {
			result.Ran, result.Outcome.Detail = nil, why+" while it had a lease, which may have started"
		}
		t.endAttempt(p, result)
	}
	t.dropShares(name)
	if t.draft.Node(name).Held.IsZero() {
		return
	}
	onNode := func(hold *statepb.Hold) bool { return hold.GetNode() == string(name) }
	for _, offer := range slices.Collect(t.draft.OpenOffers()) {
		if slices.ContainsFunc(offer.GetHolds(), onNode) {
			rest := &statepb.Offer{Submission: offer.GetSubmission(), State: offer.GetState(), Deadline: offer.GetDeadline()}
			if rest.Holds = slices.DeleteFunc(slices.Clone(offer.GetHolds()), onNode); len(rest.GetHolds()) == 0 {
				rest.State = stokerv1.OfferState_OFFER_STATE_BUSY
			}
			t.draft.SaveOffer(rest)
		}
	}
}

// dropShares makes the reservations on a node that can serve them no more pending again.
func (t *Turn) dropShares(node ids.Node) {
	for _, share := range slices.Clone(t.draft.Node(node).Shares) {
		r := proto.CloneOf(t.draft.Reservation(share.Reservation))
		r.State = stokerv1.ReservationState_RESERVATION_STATE_PENDING
		delete(r.GetShares(), string(node))
		t.draft.SaveReservation(r)
	}
}
