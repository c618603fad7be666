package follow

import (
	"context"
	"fmt"
	"time"

	"github.com/stoker/stoker/cmd/stoker/internal/display"
	"github.com/stoker/stoker/common/ids"
	"github.com/stoker/stoker/common/timing"
	"github.com/stoker/stoker/rpc/stokerv1"
	"github.com/stoker/stoker/rpc/stokerv1/stokerv1connect"
)

const (
	maxRefs = 1000
	// batchBytes is below what one reply holds, so that a batch comes back complete.
	batchBytes = 2 << 20
	// nodePatience covers a worker's finding the next leader.
	nodePatience = 15 * time.Second
	retryPause   = 100 * time.Millisecond
	maxPause     = 2 * time.Second
	maxNotices   = 5
)

// Printer prints the output that workers keep of one job.
type Printer struct {
	jobs    stokerv1connect.JobServiceClient
	job     ids.Job
	console *display.Console
	waited  map[string]time.Duration // for each node, since it last answered
	missing int
	notices int
}

// NewPrinter returns a Printer of the job's output.
func NewPrinter(jobs stokerv1connect.JobServiceClient, job ids.Job, console *display.Console) *Printer {
	return &Printer{jobs: jobs, job: job, console: console, waited: map[string]time.Duration{}}
}

// Missing returns an error if some output could not be read.
func (p *Printer) Missing() error {
	if p.missing == 0 {
		return nil
	}
	return fmt.Errorf("the output of %s of job %d could not be read", display.Count(p.missing, "attempt"), p.job)
}

// reading is how far one attempt's output has been printed.
type reading struct {
	attempt *stokerv1.Attempt
	offset  uint64
	done    bool
}

func hasOutput(attempt *stokerv1.Attempt) bool {
	return attempt.OutputBytes > 0 || attempt.Outcome == nil || unreported(attempt)
}

// unreported reports whether an attempt's worker may have died before it could say how much output it keeps.
func unreported(attempt *stokerv1.Attempt) bool {
	return attempt.OutputBytes == 0 && attempt.Outcome.GetCause() == stokerv1.Cause_CAUSE_LOST
}

// Print prints the attempts' output in order, each whole. Of a running attempt it prints what there is so far.
func (p *Printer) Print(ctx context.Context, attempts []*stokerv1.Attempt) error {
	var batch []*reading
	var size uint64
	for _, attempt := range attempts {
		if !hasOutput(attempt) {
			continue
		}
		if len(batch) == maxRefs || size+attempt.OutputBytes > batchBytes {
			if err := p.printBatch(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		batch, size = append(batch, &reading{attempt: attempt}), size+attempt.OutputBytes
	}
	return p.printBatch(ctx, batch)
}

func (p *Printer) printBatch(ctx context.Context, batch []*reading) error {
	if len(batch) == 0 {
		return nil
	}
	pieces, err := p.fetch(ctx, batch, false)
	if err != nil {
		return err
	}
	for i, r := range batch {
		if err := p.take(r, pieces[i]); err != nil {
			return err
		}
		if err := p.drain(ctx, r); err != nil {
			return err
		}
	}
	return p.console.Flush()
}

// drain prints the rest of one attempt's output.
func (p *Printer) drain(ctx context.Context, r *reading) error {
	for node := r.attempt.Node; !r.done; {
		if err := p.console.Flush(); err != nil {
			return err
		}
		pieces, err := p.fetch(ctx, []*reading{r}, r.attempt.Outcome != nil)
		if err != nil {
			return err
		}
		piece := pieces[0]
		if err := p.take(r, piece); err != nil {
			return err
		}
		switch {
		case r.done:
			return p.console.Flush()
		case piece.Problem != "":
			p.waited[node] += retryPause
			timing.Sleep(ctx, retryPause)
		case len(piece.Chunks) == 0 && r.attempt.Outcome == nil:
			return nil
		}
	}
	return nil
}

// take prints a piece, or gives up on the attempt if its problem will not pass in time.
func (p *Printer) take(r *reading, piece *stokerv1.OutputPiece) error {
	if err := p.write(r, piece); err != nil {
		return err
	}
	switch {
	case piece.Problem == "":
		delete(p.waited, r.attempt.Node)
		return nil
	case unreported(r.attempt): // its node may be gone for good, and it may have printed nothing
	case piece.Retryable && p.waited[r.attempt.Node] < nodePatience:
		return nil
	default:
		p.missing++
	}
	r.done = true
	if p.notices++; p.notices <= maxNotices {
		p.console.Notice("task %v: %s", ids.Task{Job: p.job, Index: ids.Index(r.attempt.Index)}, piece.Problem)
	}
	return nil
}

// stream prints a running attempt's output until it or ctx ends. It fails only if the output cannot be written:
// what it could not read is left for drain, which reports why.
func (p *Printer) stream(ctx context.Context, r *reading) error {
	for wait := retryPause; !r.done && ctx.Err() == nil; {
		pieces, err := p.fetch(ctx, []*reading{r}, true)
		if err != nil || pieces[0].Problem != "" {
			timing.Sleep(ctx, wait)
			wait = min(2*wait, maxPause)
			continue
		}
		wait = retryPause
		if err := p.write(r, pieces[0]); err != nil {
			return err
		}
		if err := p.console.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (p *Printer) write(r *reading, piece *stokerv1.OutputPiece) error {
	for _, chunk := range piece.Chunks {
		if err := p.console.Output(chunk.Data, chunk.Stderr); err != nil {
			return err
		}
	}
	r.offset, r.done = max(r.offset, piece.NextOffset), piece.Complete && piece.Problem == ""
	return nil
}

func (p *Printer) fetch(ctx context.Context, batch []*reading, wait bool) ([]*stokerv1.OutputPiece, error) {
	request := &stokerv1.ReadOutputRequest{Job: uint64(p.job), Wait: wait}
	for _, r := range batch {
		request.Refs = append(request.Refs, &stokerv1.OutputRef{
			Index: r.attempt.Index, Attempt: r.attempt.Number, Node: r.attempt.Node, Offset: r.offset,
		})
	}
	reply, err := Persist(ctx, func() (*stokerv1.ReadOutputResponse, error) { return p.jobs.ReadOutput(ctx, request) })
	if err == nil && len(reply.Pieces) != len(batch) {
		err = fmt.Errorf("the master sent %d pieces of output for %d attempts", len(reply.Pieces), len(batch))
	}
	return reply.GetPieces(), err
}
