package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/pki"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/common/version"
	"github.com/stoker/stoker/config"
	"github.com/stoker/stoker/rpc"
	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/worker/internal/cgroup"
	"github.com/stoker/stoker/worker/internal/journal"
	"github.com/stoker/stoker/worker/internal/node"
	"github.com/stoker/stoker/worker/internal/output"
	"github.com/stoker/stoker/worker/internal/process"
	"github.com/stoker/stoker/worker/tasktracker"
)

// Run is a worker's whole life. When ctx ends it stops politely.
//
// It reaps every child of the calling process, so a process runs one worker and waits for no child of its own.
func Run(ctx context.Context, settings config.Settings, log hclog.Logger) error {
	credential, err := settings.TLS.Credential()
	if err != nil {
		return err
	}
	client, err := dial(settings, credential)
	if err != nil {
		return err
	}
	defer client.Close()
	accounts := process.Policy{RunAsSelf: settings.Worker.RunAsSelf, AllowRoot: settings.Worker.AllowRoot}
	gpus, err := node.GPUs(ctx, settings.Worker)
	if err != nil {
		return err
	}
	profile, err := describe(settings.Worker, accounts, gpus)
	if err != nil {
		return err
	}
	dir, err := makeDataDir(settings.Worker)
	if err != nil {
		return err
	}
	brand := process.NewBrand()
	book, boot, err := journal.Open(filepath.Join(dir, "journal.db"), uint32(brand), func(last uint32) { retire(process.Brand(last)) })
	if err != nil {
		return err
	}
	defer book.Close()
	store, err := output.Open(filepath.Join(dir, "output"), settings.Output, log)
	if err != nil {
		return err
	}
	defer store.Close()
	cgroups := makeCgroups(settings.Worker, brand, log)
	profile.Enforcement = enforcement(cgroups)

	w := newWorker(log, tasktracker.Boot{Profile: profile, Instance: boot.Instance, Number: boot.Number, ClusterID: boot.ClusterID, Results: boot.Results})
	w.runner, err = process.Start(process.Options{
		Node: ids.Node(profile.Name), Brand: brand, ScratchDir: filepath.Join(dir, "scratch"), Datasets: settings.Worker.Datasets,
		GPUs: gpus, Accounts: accounts, Cgroups: cgroups, Output: store, Log: log, Exited: w.exited,
	})
	if err != nil {
		retire(brand)
		return err
	}
	defer w.runner.Close()
	if settings.Worker.MetricsListen != "" {
		server, err := w.serveMetrics(settings, credential, store)
		if err != nil {
			return err
		}
		defer server.Close()
	}
	log.Info("worker started", "name", profile.Name, "capacity", resource.From(profile.Capacity), "enforcement", profile.Enforcement)

	// These outlive ctx, because a polite stop still reports to the master.
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var goroutines sync.WaitGroup
	goroutines.Go(func() { (&link{worker: w, client: client.Workers(), output: store}).keepOpen(background) })
	goroutines.Go(func() { w.keepJournal(background, book) })
	goroutines.Go(func() { every(background, store.ExpiryInterval(), func() { store.Expire(time.Now()) }) })
	go w.watchDatasets(background, profile, settings.Worker.Datasets) // not waited for: a path on a dead mount may hang it

	<-ctx.Done()
	log.Info("worker is stopping")
	w.stop()
	cancel()
	goroutines.Wait()
	return w.saveJournal(book, 0)
}

func dial(settings config.Settings, credential *pki.Credential) (*rpc.Client, error) {
	if credential != nil {
		host, _ := os.Hostname()
		if err := credential.Expect(pki.Worker, cmp.Or(string(settings.Worker.Name), host)); err != nil {
			return nil, err
		}
		return rpc.New(rpc.Options{Masters: settings.Masters, TLS: credential.Client(), PingAfter: tasktracker.PingAfter})
	}
	if settings.TokenFile == "" {
		return nil, errors.New("token_file is not set: name the file that holds the worker's credential")
	}
	token, err := config.ReadToken(settings.TokenFile)
	if err != nil {
		return nil, err
	}
	return rpc.New(rpc.Options{Masters: settings.Masters, Token: token, PingAfter: tasktracker.PingAfter})
}

func describe(settings config.Worker, accounts process.Policy, gpus []string) (*stokerv1.NodeProfile, error) {
	host, _ := os.Hostname()
	name := cmp.Or(string(settings.Name), host)
	if err := ids.CheckName("node", name); err != nil {
		return nil, fmt.Errorf("%w; set worker.name", err)
	}
	return &stokerv1.NodeProfile{
		Name:     name,
		Capacity: node.Capacity(settings, gpus),
		Labels:   settings.Labels,
		Datasets: node.Datasets(settings.Datasets),
		Version:  version.String(),
		OnlyUser: accounts.OnlyUser(),
	}, nil
}

func makeDataDir(settings config.Worker) (string, error) {
	if settings.DataDir == "" {
		return "", errors.New("worker.data_dir is not set: name a folder for the worker's journal, output and scratch files")
	}
	dir, err := filepath.Abs(settings.DataDir)
	if err == nil {
		err = os.MkdirAll(dir, 0o711)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make worker.data_dir: %w", err)
	}
	info, err := os.Stat(dir)
	if err == nil && os.Geteuid() == 0 && !settings.RunAsSelf {
		err = os.Chmod(dir, info.Mode()|0o011) // tasks pass through it to their TMPDIR
	}
	return dir, err
}

func cgroupName(brand process.Brand) string { return fmt.Sprintf("stoker-%08x", uint32(brand)) }

// retire ends what a boot left, in case its watchdog died with it.
func retire(brand process.Brand) {
	brand.KillAll()
	if own, err := cgroup.Own(); err == nil {
		cgroup.Destroy(filepath.Join(own, cgroupName(brand)))
	}
}

func makeCgroups(settings config.Worker, brand process.Brand, log hclog.Logger) *cgroup.Tree {
	if !settings.Cgroups {
		return nil
	}
	tree, err := cgroup.Create(cgroupName(brand))
	if err != nil {
		log.Info("tasks run without cgroups", "cause", err)
	}
	return tree
}

func enforcement(cgroups *cgroup.Tree) string {
	switch {
	case cgroups == nil:
		return "watch"
	case cgroups.LimitsMemory():
		return "cgroup"
	}
	return "cgroup+watch"
}
