package jobtracker_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stoker/stoker/master/jobtracker"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// Cases that the fault simulation found, cut down.

func TestC19AClockJumpDoesNotRepeatARequest(t *testing.T) {
	c := newCluster(t)
	call := jobtracker.Call{Caller: alice, Key: "k"}
	first, _ := try(c, call, (*turn).Submit, &stokerv1.SubmitRequest{Spec: spec()})
	c.now.Wall = c.now.Wall.Add(2 * time.Hour)
	c.submit(bob)
	again, _ := try(c, call, (*turn).Submit, &stokerv1.SubmitRequest{Spec: spec()})
	equal(t, again.GetJob(), first.GetJob())
}

func TestAConfirmedSingletonWaitsForNamesakesWithLaterIds(t *testing.T) {
	c := newCluster(t)
	n := c.addNode("a", 4)
	offer := do(c, alice, (*turn).Offer, &stokerv1.OfferRequest{Spec: spec("singleton: true")}).GetOffer()
	c.submit(alice)
	c.submit(alice)
	do(c, alice, (*turn).Confirm, &stokerv1.ConfirmRequest{Offer: offer})
	c.failOver()
	n.succeed("3_0").report()
	n.want("2_0")
	c.wantWhy(offer, "waits for job 2")
	n.succeed("2_0").report()
	n.want("1_0")
}

func TestQ5OfTwoImmediateSingletonsInOneTurnTheSecondIsBusy(t *testing.T) {
	c := newCluster(t)
	c.addNode("a", 4)
	var second jobtracker.Reply[*stokerv1.SubmitResponse]
	c.turn(func(next *turn) {
		for range 2 {
			second, _ = next.Submit(jobtracker.Call{Caller: alice}, &stokerv1.SubmitRequest{Spec: spec("singleton: true"), Immediate: true})
		}
	})
	equal(t, second().GetBusy(), true)
}

func TestR4ATaskReturnsNothingToAShareGrantedAfterItStarted(t *testing.T) {
	c := newCluster(t)
	n := c.addNode("a", 4)
	do(c, alice, (*turn).Reserve, &stokerv1.ReserveRequest{Validity: durationpb.New(time.Hour)})
	c.submit(alice)
	do(c, admin, (*turn).DrainNode, &stokerv1.DrainNodeRequest{Node: "a"})
	do(c, admin, (*turn).ResumeNode, &stokerv1.ResumeNodeRequest{Node: "a"})
	n.succeed("1_0").report()
	equal(t, c.state.Node("a").Reserved.CPUs, 1)
}

func TestQ8AnEarmarkOutlastsAFreshJobThatStartsAhead(t *testing.T) {
	c := newCluster(t, "queue.order=shortest", "queue.guard=2s")
	n := c.addNode("a", 4)
	c.submit(alice)
	c.submit(alice, "cpus: 4", "nice: 1")
	c.pass(3 * time.Second)
	c.submit(c.addGrid("g", 1))
	c.submit(bob)
	n.want("1_0 4_0")
}

func TestQ4AHoldStartsNothingOnANodeThatLostTheRequiredData(t *testing.T) {
	c := newCluster(t)
	n := c.addNode("a", 1, `datasets: "d"`)
	offer := do(c, alice, (*turn).Offer, &stokerv1.OfferRequest{Spec: spec(`datasets: "d"`, "require_local: true")}).GetOffer()
	n.beat.Profile.Datasets = nil
	n.report()
	do(c, alice, (*turn).Confirm, &stokerv1.ConfirmRequest{Offer: offer})
	c.wantState(offer, "waiting")
}

func TestQ8AnEarmarkDoesNotHoldBackAnImmediateJobThatOutranksIt(t *testing.T) {
	c := newCluster(t, "queue.guard=0s")
	c.addNode("a", 4)
	c.submit(alice)
	c.submit(alice, "cpus: 4", "nice: 1")
	equal(t, do(c, bob, (*turn).Submit, &stokerv1.SubmitRequest{Spec: spec(), Immediate: true}).GetBusy(), false)
}

func TestP8DrainingASilentNodeRecallsItsLeases(t *testing.T) {
	c := newCluster(t, "preschedule.share=1", "preschedule.depth=1")
	n := c.addNode("a", 1)
	c.submit(alice, "tasks: 2")
	c.turn(func(next *turn) { next.Disconnected("a") })
	do(c, admin, (*turn).DrainNode, &stokerv1.DrainNodeRequest{Node: "a"})
	n.want("1_1 (1_2)!")
}
