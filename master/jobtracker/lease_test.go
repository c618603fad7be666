package jobtracker_test

import (
	"testing"
	"time"

	"github.com/stoker/stoker/rpc/stokerv1"
)

func leasing(t *testing.T, overrides ...string) *cluster {
	return newCluster(t, append([]string{"preschedule.share=100%", "preschedule.depth=2"}, overrides...)...)
}

func TestP1AHeartbeatSettlesEarlierLeases(t *testing.T) {
	c := leasing(t)
	a := c.addNode("a", 1)
	c.submit(alice, "tasks: 6")
	a.want("1_1 (1_2) (1_3)")
	a.succeed("1_1").start("1_3").giveBack(true, "1_2").report()
	a.want("1_3 (1_4) (1_5)")
	equal(t, c.job(1).Prescheduled, 1)
	c.addNode("b", 1).want("1_2 (1_6)")
}

func TestP2LeasesStayWithinTheShare(t *testing.T) {
	for share, want := range map[string]uint32{"0": 0, "5%": 5, "4.1%": 5, "0.07": 7} {
		c := leasing(t, "preschedule.share="+share, "preschedule.depth=50")
		a := c.addNode("a", 1)
		c.submit(alice, "tasks: 100")
		equal(t, c.job(1).Leased, want)
		a.succeed("1_1").report()
		equal(t, c.job(1).Leased, want) // finished tasks still count
	}
}

func TestP2AutoDepthFollowsTheTasksLength(t *testing.T) {
	c := leasing(t, "preschedule.depth=auto", "heartbeat.early=false")
	a := c.addNode("a", 2)
	c.submit(alice, "tasks: 1000")
	a.want("")
	a.report()
	a.want("1_1 1_2 (1_3) (1_4)")
	a.succeed("1_1").start("1_3").report()
	equal(t, c.job(1).Leased, 2*20) // two slots, a second to the next reply, 50 ms a task
}

func TestP2NoLeasesBehindLongTasksOrAfterATimeout(t *testing.T) {
	c := leasing(t, "preschedule.depth=auto")
	a := c.addNode("a", 1)
	c.submit(alice, "tasks: 9")
	a.giveBack(true, "1_2").report()
	a.want("1_1")
	a.succeed("1_1").report()
	a.want("1_2 (1_3) (1_4) (1_5) (1_6) (1_7)")

	c = leasing(t, "preschedule.depth=auto")
	a = c.addNode("a", 1)
	c.submit(alice)
	c.pass(10 * time.Second)
	c.submit(alice)
	c.pass(time.Second)
	a.want("1_0")
}

func TestP3LeasesNeedLocalDataAndNoFailureThere(t *testing.T) {
	c := leasing(t, "locality.wait=0s")
	near, far := c.addNode("near", 1, `datasets: "genome"`), c.addNode("far", 1)
	c.submit(alice, "tasks: 9", `datasets: "genome"`, "retries: 1")
	near.want("1_1 (1_3) (1_4)")
	far.want("1_2")
	near.fail("1_1").start("1_3").report()
	near.want("1_3 (1_4) (1_5)")
}

func TestP3WhatMustNotRunTwiceOrIsNotRunnableGetsNoLease(t *testing.T) {
	for _, field := range []string{"no_requeue: true", "max_running: 1"} {
		c := leasing(t)
		a := c.addNode("a", 1)
		c.submit(alice, "tasks: 9", field)
		a.want("1_1")
	}
}

func TestLocalityWaitsThenTakesAnotherNodeUnlessRequired(t *testing.T) {
	c := newCluster(t)
	near, far := c.addNode("near", 1, `datasets: "genome"`), c.addNode("far", 2)
	c.submit(alice, "tasks: 2", `datasets: "genome"`)
	c.submit(alice, `datasets: "genome" require_local: true`)
	near.want("1_1")
	c.pass(9 * time.Second)
	far.want("")
	c.wantWhy(1, "On far, its data is not local, and for 1s more")
	c.pass(time.Minute)
	far.want("1_2")
}

func TestP6ATimeoutCostsNoRetryAndBarsOnlyLeases(t *testing.T) {
	c := leasing(t)
	a := c.addNode("a", 1)
	c.submit(alice, "tasks: 2")
	a.giveBack(true, "1_2").report()
	a.want("1_1")
	a.succeed("1_1").report()
	equal(t, a.tasks["1_2"].GetAttempt(), 1)
}

func TestP7AResultSentAgainCountsOnce(t *testing.T) {
	c := newCluster(t)
	a := c.addNode("a", 1)
	c.submit(alice, "retries: 5")
	a.mute = true // the replies are lost
	a.fail("1_0").report()
	c.failOver()
	a.mute = false
	a.report()
	equal(t, c.job(1).Records, 1)
	equal(t, a.tasks["1_0"].GetAttempt(), 2)
	a.report()
	equal(t, c.wrote, false)
}

func TestP8HigherRankRecallsLeasesAndGetsTheNextSlot(t *testing.T) {
	c := leasing(t)
	a, b := c.addNode("a", 1), c.addNode("b", 1)
	c.submit(c.addGrid("g", 1), "tasks: 9")
	c.submit(alice)
	a.want("1_1 (1_3)! (1_4)!")
	b.want("1_2 (1_5)! (1_6)!")
	a.giveBack(false, "1_3", "1_4").report()
	a.want("1_1 (2_0)")
	b.giveBack(false, "1_5", "1_6").report()
	b.want("1_2")
	b.succeed("1_2").report()
	b.want("")
	a.want("1_1 (2_0)!")
	a.giveBack(false, "2_0").report()
	equal(t, b.tasks["2_0"].GetLease(), false)
}

func TestP8NoLeasePassesAWiderJobAheadOrAReservation(t *testing.T) {
	c := leasing(t)
	a := c.addNode("a", 2)
	c.submit(alice)
	c.submit(alice, "cpus: 2", "no_requeue: true")
	c.submit(alice, "tasks: 9")
	a.want("1_0 3_1")

	c = leasing(t)
	a = c.addNode("a", 2)
	c.submit(c.addGrid("g", 1), "tasks: 9")
	c.reserve(1, 1)
	a.want("1_1 1_2 (1_3)! (1_4)!")
	a.giveBack(false, "1_3", "1_4").succeed("1_1").report()
	c.wantReservation(1, "pending granted")
	a.want("1_2")
}

func TestP8C8LeasesGoToAnIdleNodeOnlyOnceGivenBack(t *testing.T) {
	c := leasing(t)
	a := c.addNode("a", 1)
	c.submit(alice, "tasks: 3")
	b := c.addNode("b", 2)
	a.want("1_1 (1_2)! (1_3)!")
	b.want("")
	a.succeed("1_1").start("1_2").giveBack(false, "1_3").report()
	a.want("1_2")
	b.want("1_3")
}

func TestP9LeasesCountAgainstCapsAndEndWithACancel(t *testing.T) {
	c := leasing(t, "preschedule.depth=9")
	a := c.addNode("a", 1)
	do(c, admin, (*turn).SetUser, &stokerv1.SetUserRequest{Name: "alice", Caps: &stokerv1.Caps{RunningCpus: new(int64(3))}})
	c.submit(alice, "tasks: 9")
	c.cancel(1)
	a.want("1_1! (1_2)! (1_3)!")
	a.succeed("1_1").start("1_2").giveBack(false, "1_3").report()
	c.wantState(1, "running")
	a.exit("1_2", stokerv1.Cause_CAUSE_CANCELLED, 0).report()
	c.wantState(1, "cancelled")
	equal(t, c.job(1).Cancelled, 8)
}

func TestReportedCapacityGoesToTheLeasesAlreadyThere(t *testing.T) {
	c := leasing(t)
	a := c.addNode("a", 1)
	c.submit(alice, "tasks: 9")
	a.succeed("1_1").report()
	a.want("1_2 (1_3) (1_4)")
}
