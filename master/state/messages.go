package state

import (
	"github.com/stoker/stoker/common/ranges"
	"github.com/stoker/stoker/common/resource"
	"github.com/stoker/stoker/rpc/stokerv1"
)

// spanMessage returns the API's form of a span.
func spanMessage(span ranges.Span) *stokerv1.IndexSpan {
	return &stokerv1.IndexSpan{First: uint32(span.First), Last: uint32(span.Last), Step: uint32(span.Step)}
}

// SpanMessages returns the API's form of a set of indexes.
func SpanMessages(set ranges.Set) []*stokerv1.IndexSpan {
	messages := make([]*stokerv1.IndexSpan, len(set))
	for i, span := range set {
		messages[i] = spanMessage(span)
	}
	return messages
}

// ResourcesMessage returns the API's form of an amount.
func ResourcesMessage(set resource.Set) *stokerv1.Resources {
	return &stokerv1.Resources{Cpus: set.CPUs, MemoryBytes: int64(set.Memory), Named: set.Named()}
}
