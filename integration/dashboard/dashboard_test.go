package dashboard

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/stoker/stoker/integration/internal/cluster"
	"github.com/stoker/stoker/rpc/stokerv1"
)

const hostile = `<img src=x onerror="document.title='run'"><b id="planted">&amp;</b>`

func TestAUsersVisit(t *testing.T) {
	t.Parallel()
	chromium := needChromium(t)
	c := cluster.Start(t, cluster.Options{Workers: 1})
	ann := c.With("STOKER_TOKEN=" + c.Stoker("token", "add", "--user", "ann"))
	link, b := ann.Stoker("dashboard"), startBrowser(t, chromium)
	b.open(link)
	b.see(".me", "ann")
	b.see(labelled("Recent jobs"), "No jobs yet", "stoker submit")
	if address := b.eval("location.href"); strings.Contains(address, "sign-in") {
		t.Errorf("the address bar still has %s", address)
	}

	// Each step leaves its jobs to the next.
	showsTextAsText(c, ann, b)
	keepsToTheUsersRights(c, b)
	cancelsAndRetries(c, ann, b)
	mapsAMillionTasks(ann, b)
	reservesAndReleases(ann, b)
	c.Stoker("grid", "add", "atlas", "--rank", "1")
	b.goTo("grids")
	b.see("tbody tr", "atlas")
	b.goTo("nodes")
	b.see("tbody tr", "worker-1", "ready")
	b.goTo("overview")
	b.see(labelled("Capacity")+" figure:has(canvas)", "local", "idle")

	b.click(".bar > button:last-child")
	b.see("h1", "signed out")
	if tokens := ann.Stoker("token", "list"); strings.Contains(tokens, "session") {
		t.Errorf("the session outlived signing out:\n%s", tokens)
	}
	b.open(link)
	b.see("h1", "That link has been used")
}

func showsTextAsText(c *cluster.Cluster, ann *cluster.Sandbox, b *browser) {
	job := ann.Stoker("submit", "--name", hostile, "--", "sh", "-c", `echo "$0"; until [ -e more ]; do sleep 0.1; done; seq 200000; echo later; exec sleep 600`, hostile)
	planted := func() {
		if b.eval(`document.querySelector("#planted, main img")`) != "null" {
			b.t.Error("a job's text became part of the page")
		}
	}
	b.see(labelled("Recent jobs")+" tr", hostile, "running")
	planted()
	b.click(`a[href="#/jobs/` + job + `"]`)
	b.see("h1", hostile)
	b.see("[role=log]", hostile)
	planted()
	c.Write("more", "")
	b.see("[role=log]", "200000\nlater")
	b.see(labelled("Output"), "This is only the end")
	policy := b.eval(`fetch("").then((page) => page.headers.get("Content-Security-Policy"))`)
	if !strings.HasPrefix(policy, "default-src 'none'") || !strings.Contains(policy, "trusted-types 'none'") || strings.Contains(policy, "unsafe") {
		b.t.Errorf("the policy is %s", policy)
	}
}

func keepsToTheUsersRights(c *cluster.Cluster, b *browser) {
	others := c.Submit("--", "sh", "-c", "echo a-secret; exec sleep 600")
	others.AwaitRunning(1)
	b.goTo("jobs/" + others.String())
	b.see(labelled("Output"), "The output is private")
	if text := b.eval(`document.querySelector("main").textContent`); strings.Contains(text, "a-secret") || strings.Contains(text, "Cancel") {
		b.t.Errorf("the page of another's job says %s", text)
	}
	for method, request := range map[string]string{
		"JobService/Cancel":       fmt.Sprintf(`{"selections": [{"job": %v}]}`, others),
		"JobService/ReadOutput":   fmt.Sprintf(`{"job": %v}`, others),
		"JobService/Submit":       `{"spec": {"command": ["true"]}}`,
		"AccountService/AddToken": `{}`,
	} {
		if code := b.refusal(method, request); code != "permission_denied" {
			b.t.Errorf("%s: the refusal is %s", method, code)
		}
	}
}

func cancelsAndRetries(c *cluster.Cluster, ann *cluster.Sandbox, b *browser) {
	failing := ann.Stoker("submit", "--name", "flaky", "--array", "1-6", "--", "sh", "-c", `[ -e fixed ] || exit $((STOKER_TASK_INDEX % 3 ? 0 : 7))`)
	b.goTo("jobs")
	b.click(labelled("Cancel job 1"))
	b.click("dialog .danger")
	if job := c.Job(1).Wait(); job.State != stokerv1.State_STATE_CANCELLED {
		b.t.Errorf("the job is %v", job.State)
	}
	b.press(labelled("Search by name or id"), "flak")
	b.see("tbody tr:only-child", "flaky", "Exit code 7 in 2 tasks")
	b.goTo("jobs/" + failing)
	b.see(labelled("Failures"), "Exit code 7")
	b.see(labelled("Task 6: failed"))
	b.see(labelled("Timeline"), "worker-1")
	c.Write("fixed", "")
	b.click(labelled("Retry job " + failing))
	b.see("h1", "succeeded")
}

func mapsAMillionTasks(ann *cluster.Sandbox, b *browser) {
	job := ann.Stoker("submit", "--array", "1-1000000", "--after", "2", "--", "true")
	ann.Stoker("cancel", job+"_1002")
	b.goTo("jobs/" + job)
	b.see(labelled("Why"), "job 2")
	b.see(labelled("Tasks 1001–2000: 1 cancelled, 999 waiting"))
	b.press(".task-map", kb.ArrowRight+kb.Enter)
	b.see(labelled("Task 1002: cancelled"))
}

func reservesAndReleases(ann *cluster.Sandbox, b *browser) {
	b.goTo("reservations")
	b.press("[name=cpus]", kb.Delete+"2"+kb.Enter)
	b.see("tbody tr", "ann", "granted", "1 × 2 CPUs")
	if list := ann.Stoker("reservations"); !strings.Contains(list, "granted") {
		b.t.Errorf("the reservations are:\n%s", list)
	}
	b.click("td.actions button")
	b.click("dialog .danger")
	b.see("tbody tr", "released")
}

func TestAnOpenPageOutlivesTheLeaderAndItsOwnMaster(t *testing.T) {
	t.Parallel()
	chromium := needChromium(t)
	c := cluster.Start(t, cluster.Options{Masters: 3, Workers: 1, TLS: true})
	serving, b := c.Followers()[0], startBrowser(t, chromium)
	bySocket := c.With("STOKER_MASTERS=", "STOKER_TOKEN=", "STOKER_SOCKET="+serving.Settings.Socket)
	b.open(bySocket.Stoker("dashboard", "--address", serving.Address()))
	b.see(".me", c.Shell("id -un"))

	for _, victim := range []*cluster.Member{c.Leader(), serving} {
		c.Up()
		victim.Kill()
		c.Submit("--name", "after "+victim.Name, "--", "sleep", "600")
		b.see(labelled("Recent jobs"), "after "+victim.Name)
		b.see(labelled("Quorum")+" li", victim.Name, "unreachable")
	}
	b.click(labelled("Cancel job 1"))
	b.click("dialog .danger")
	b.see("tbody tr", "cancelled")

	c.Leader().Kill()
	b.see("header [role=alert]", "No master leads")
	c.Up()
	b.see(".pulse", "Live")
}
