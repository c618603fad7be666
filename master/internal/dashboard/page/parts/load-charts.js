// The overview's charts. Each takes the reply of ListSamples as `history`.
import { html } from "../lib/ui.js";
import { useClassColour, useCluster } from "../lib/cluster.js";
import { count, decimal, number, seconds, short, span, sum } from "../lib/format.js";
import { Chart, scales } from "./chart.js";
import { Card, Empty, Loading } from "./widgets.js";

/** Returns the times, and the functions that make series over them. A step with no sample is a gap. */
function useSeries({ samples = [], step } = {}) {
  const ranked = useCluster().classes.map((status) => status.class);
  const colourOf = useClassColour();
  const points = [];
  for (const sample of samples) {
    const time = Date.parse(sample.at) / 1000;
    if (time > points.at(-1)?.time + seconds(step)) points.push({ time: time - seconds(step) });
    points.push({ time, sample });
  }
  const series = (label, colour, pick) => ({ label, colour, values: points.map(({ sample }) => (sample ? number(pick(sample)) : null)) });
  const active = new Set(["local", ...samples.flatMap(({ classes = [] }) => classes.map((c) => c.class))]);
  const names = [...new Set([...ranked, ...active])].filter((name) => active.has(name));
  const byClass = (pick) => names.map((name) => series(name, colourOf(name), ({ classes = [] }) => pick(classes.find((c) => c.class === name) ?? {})));
  return { times: points.map(({ time }) => time), series, byClass };
}

function ChartCard({ title, detail, history, ...chart }) {
  let content = html`<${Chart} label="${title}: ${detail}" ...${chart} />`;
  if (!history.data) content = html`<${Loading} error=${history.error} />`;
  else if (chart.times.length < 2) content = html`<${Empty} title="Too early for a chart">It needs two samples, ${span(seconds(history.data.step))} apart.<//>`;
  return html`<${Card} title=${title} detail=${detail}>${content}<//>`;
}

const idle = ({ capacityCpus, heldCpus, reservedCpus, classes = [] }) =>
  Math.max(number(capacityCpus) - number(heldCpus) - number(reservedCpus) - sum(classes, (c) => c.runningCpus), 0);

export function CapacityChart({ history }) {
  const { times, series, byClass } = useSeries(history.data);
  const held = series("held for offers", "var(--held)", (sample) => sample.heldCpus);
  const stack = [
    ...byClass((c) => c.runningCpus),
    ...(held.values.some(Boolean) ? [held] : []),
    series("reserved", "var(--reserved)", (sample) => sample.reservedCpus),
    series("idle", "var(--idle)", idle),
  ];
  return html`<${ChartCard} title="Capacity" detail="CPUs by class" history=${history} times=${times} series=${stack} stacked scale=${scales.whole} tick=${short} format=${decimal} />`;
}

export function QueueChart({ history }) {
  const { times, byClass } = useSeries(history.data);
  return html`<${ChartCard} title="Queue" detail="waiting tasks" history=${history} times=${times} series=${byClass((c) => c.waitingTasks)} scale=${scales.powers} tick=${short} format=${count} />`;
}

export function WaitChart({ history }) {
  const { times, byClass } = useSeries(history.data);
  return html`<${ChartCard} title="Waits" detail="age of the oldest job that waits for capacity" history=${history} times=${times} series=${byClass((c) => seconds(c.longestWait))} scale=${scales.seconds} tick=${span} format=${span} />`;
}
