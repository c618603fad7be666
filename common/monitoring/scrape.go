package monitoring

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector reads its figures when it is scraped, so that they cost nothing in between.
type Collector func(Scrape)

// Describe names nothing, since what there is to report changes: only a leader has the cluster's figures.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) { c(metrics) }

// Scrape takes the figures of one scrape.
type Scrape chan<- prometheus.Metric

// Label has few values, and none that a user chooses.
type Label struct{ name, value string }

// By makes a Label.
func By(name, value string) Label { return Label{name, value} }

// ByEnum names a value without its type's prefix: NODE_STATE_READY with "NODE_STATE_" is "ready".
func ByEnum(name, prefix string, value fmt.Stringer) Label {
	return Label{name, strings.ToLower(strings.TrimPrefix(value.String(), prefix))}
}

// Gauge reports a figure that goes up and down.
func (s Scrape) Gauge(name, help string, value float64, labels ...Label) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.GaugeValue, value)
}

// Flag reports a gauge that is 1 or 0.
func (s Scrape) Flag(name, help string, set bool) {
	s.Gauge(name, help, map[bool]float64{true: 1}[set])
}

// Counter reports a total.
func (s Scrape) Counter(name, help string, total uint64, labels ...Label) {
	s <- prometheus.MustNewConstMetric(describe(name, help, labels), prometheus.CounterValue, float64(total))
}

// Summary reports how many of something there have been, and their sum.
func (s Scrape) Summary(name, help string, count uint64, sum float64, labels ...Label) {
	s <- prometheus.MustNewConstSummary(describe(name, help, labels), count, sum, nil)
}

func describe(name, help string, labels []Label) *prometheus.Desc {
	pairs := prometheus.Labels{}
	for _, label := range labels {
		pairs[label.name] = label.value
	}
	return prometheus.NewDesc(name, help, nil, pairs)
}
