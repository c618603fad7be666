package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stoker/stoker/rpc"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// lookTimeout bounds one look of a wait, so that a member's death is noticed between looks.
const lookTimeout = 5 * time.Second

// Leader waits until a running master leads, and returns it.
func (c *Cluster) Leader() (leader *Member) {
	c.t.Helper()
	c.Await("a leader", func() bool {
		for _, master := range c.listMasters() {
			if master.Role == stokerv1.MasterRole_MASTER_ROLE_LEADER {
				leader = c.Member(master.Name)
			}
		}
		return leader != nil && leader.Running()
	})
	return leader
}

// Followers returns the running masters that do not lead.
func (c *Cluster) Followers() []*Member {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(slices.Clone(c.Masters), func(m *Member) bool { return m == leader || !m.Running() })
}

// AwaitQuorum waits until there is a leader, and it reaches every running master of its quorum.
func (c *Cluster) AwaitQuorum() {
	c.t.Helper()
	c.Await("the masters to find each other", func() bool {
		masters := c.listMasters()
		return len(masters) > 0 && !slices.ContainsFunc(masters, func(master *stokerv1.Master) bool {
			return master.Role == stokerv1.MasterRole_MASTER_ROLE_UNREACHABLE && c.Member(master.Name).Running()
		})
	})
}

func (c *Cluster) listMasters() []*stokerv1.Master {
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	reply, _ := c.Client.Quorum().ListMasters(ctx, &stokerv1.ListMastersRequest{}) // no answer is no leader
	return reply.GetMasters()
}

// StartWorkers starts workers that are down, and waits until their new processes have registered.
func (c *Cluster) StartWorkers(workers ...*Member) {
	c.t.Helper()
	began := time.Now().Truncate(time.Millisecond)
	for _, m := range workers {
		m.Start()
	}
	for _, m := range workers {
		c.Await(m.Name+" to register", func() bool {
			node := c.Node(string(m.Settings.Worker.Name))
			switch node.GetState() {
			case stokerv1.NodeState_NODE_STATE_READY, stokerv1.NodeState_NODE_STATE_DRAINING, stokerv1.NodeState_NODE_STATE_DRAINED:
				return !node.Since.AsTime().Before(began)
			default:
				return false
			}
		})
	}
}

// Node returns what the leader knows of a node, or nil.
func (c *Cluster) Node(name string) *stokerv1.Node {
	c.t.Helper()
	for _, node := range Must(c.Client.Cluster().ListNodes(context.Background(), &stokerv1.ListNodesRequest{}))(c.t).Nodes {
		if node.Profile.Name == name {
			return node
		}
	}
	return nil
}

// AwaitNode waits until a node is in a state.
func (c *Cluster) AwaitNode(name string, state stokerv1.NodeState) (node *stokerv1.Node) {
	c.t.Helper()
	c.Await(fmt.Sprint(name, " to be in ", state), func() bool {
		node = c.Node(name)
		return node.GetState() == state
	})
	return node
}

// Status returns the cluster's totals.
func (c *Cluster) Status() *stokerv1.GetStatusResponse {
	c.t.Helper()
	return Must(c.Client.Cluster().GetStatus(context.Background(), &stokerv1.GetStatusRequest{}))(c.t)
}

// Job is a submitted job. It prints as its id.
type Job struct {
	ID      uint64
	cluster *Cluster
}

func (j Job) String() string { return strconv.FormatUint(j.ID, 10) }

// Submit runs "stoker submit" with these arguments. The tasks run in the sandbox's folder.
func (c *Cluster) Submit(args ...string) Job {
	c.t.Helper()
	return c.Job(Must(strconv.ParseUint(c.Stoker(append([]string{"submit"}, args...)...), 10, 64))(c.t))
}

// Job names a job that was submitted in another way.
func (c *Cluster) Job(id uint64) Job { return Job{id, c} }

func (j Job) client() *rpc.Client { return j.cluster.Client }

// Get returns the job as it is now.
func (j Job) Get() *stokerv1.Job {
	j.cluster.t.Helper()
	return Must(j.client().Jobs().GetJob(context.Background(), &stokerv1.GetJobRequest{Job: j.ID}))(j.cluster.t).Job
}

// Tasks returns all of the job's tasks, in index order.
func (j Job) Tasks() (tasks []*stokerv1.Task) {
	j.cluster.t.Helper()
	for request := (&stokerv1.ListTasksRequest{Selection: &stokerv1.Selection{Job: j.ID}}); ; {
		reply := Must(j.client().Jobs().ListTasks(context.Background(), request))(j.cluster.t)
		tasks = append(tasks, reply.Tasks...)
		if request.Page = reply.NextPage; request.Page == 0 {
			return tasks
		}
	}
}

// Await waits until the job's counts satisfy done.
func (j Job) Await(what string, done func(*stokerv1.TaskCounts) bool) (job *stokerv1.Job) {
	j.cluster.t.Helper()
	j.cluster.Await(fmt.Sprintf("job %v: %s", j, what), func() bool {
		job = j.Get()
		return done(job.Tasks)
	})
	return job
}

// AwaitRunning waits until exactly this many tasks run.
func (j Job) AwaitRunning(tasks uint32) {
	j.cluster.t.Helper()
	j.Await(fmt.Sprint(tasks, " running tasks"), func(counts *stokerv1.TaskCounts) bool { return counts.Running == tasks })
}

// Wait waits for the job's end.
func (j Job) Wait() *stokerv1.Job {
	j.cluster.t.Helper()
	return j.Await("its end", func(counts *stokerv1.TaskCounts) bool { return counts.Waiting+counts.Running == 0 })
}

// Succeed waits for the job's end, and requires that all of it succeeded.
func (j Job) Succeed() *stokerv1.Job {
	j.cluster.t.Helper()
	job := j.Wait()
	if job.State != stokerv1.State_STATE_SUCCEEDED {
		j.cluster.t.Fatalf("job %v ended in %v: %v, %v", j, job.State, job.Tasks, job.Failures)
	}
	return job
}
