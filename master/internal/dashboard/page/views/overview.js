import { html } from "../lib/ui.js";
import { call } from "../lib/api.js";
import { useClassColour, useCluster } from "../lib/cluster.js";
import { bytes, count, elapsed, number, percent, plural, sum } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { amendQuery, href } from "../lib/route.js";
import { everyJobState, JobTable, NoJobs } from "../parts/job-table.js";
import { CapacityChart, QueueChart, WaitChart } from "../parts/load-charts.js";
import { Badge, Card, Choice, Heading, Loading, Meter, Table } from "../parts/widgets.js";

const recentJobs = 8;
const periods = [
  ["900s", "15 min"],
  ["3600s", "1 hour"],
  ["86400s", "24 hours"],
  ["604800s", "7 days"],
];

function Figure({ label, value, of, note, parts, total, to }) {
  return html`
    <a class="card figure" href=${to}>
      <span class="muted">${label}</span>
      <span><b>${value}</b> <span class="muted">${of}</span></span>
      <${Meter} parts=${parts} total=${total} />
      <span class="caption">${note}</span>
    </a>
  `;
}

function Figures() {
  const { classes, capacity = {}, used = {}, held = {}, reserved = {}, nodes = 0, readyNodes = 0 } = useCluster();
  const colourOf = useClassColour();
  const byClass = (field) => ({ parts: classes.map((c) => [c[field], colourOf(c.class)]), total: sum(classes, (c) => c[field]) });
  const [running, waiting] = [byClass("runningTasks"), byClass("waitingTasks")];
  const cpus = [...byClass("runningCpus").parts, [held.cpus, "var(--held)"], [reserved.cpus, "var(--reserved)"]];
  const [oldest] = classes.flatMap((c) => c.oldestWaiting ?? []).sort();
  return html`
    <div class="figures">
      <${Figure} label="CPUs in use" value=${count(used.cpus)} of="of ${count(capacity.cpus)}" parts=${cpus} total=${capacity.cpus} to=${href("grids")}
        note="${percent(used.cpus, capacity.cpus)} busy, ${count(reserved.cpus)} reserved" />
      <${Figure} label="Running tasks" value=${count(running.total)} ...${running} to=${href("jobs", { state: "running" })}
        note=${plural(sum(classes, (c) => c.unfinishedJobs), "unfinished job")} />
      <${Figure} label="Waiting tasks" value=${count(waiting.total)} ...${waiting} to=${href("jobs", { state: "unfinished" })}
        note=${oldest ? `The oldest for ${elapsed(oldest)}` : "None waits for capacity"} />
      <${Figure} label="Nodes ready" value=${count(readyNodes)} of="of ${count(nodes)}" parts=${[[readyNodes, "var(--succeeded)"]]} total=${nodes} to=${href("nodes")}
        note="${bytes(capacity.memoryBytes)} of memory" />
    </div>
  `;
}

function verdict(masters) {
  const voters = masters.filter((master) => master.voter);
  const reachable = voters.filter((master) => master.role !== "MASTER_ROLE_UNREACHABLE").length;
  const spare = reachable - Math.floor(voters.length / 2) - 1;
  const outlook = spare > 0 ? `${spare} can fail.` : "None can fail without stopping the scheduler.";
  return `${reachable} of ${plural(voters.length, "voter")} reachable. ${outlook}`;
}

function Quorum() {
  const { data, error } = useLive((signal) => call("QuorumService/ListMasters", {}, signal), []);
  const note = ({ voter, behind, address }) => [address, !voter && "no vote", behind && `${count(behind)} behind`].filter(Boolean).join(" · ");
  const row = (master) => html`<li class="spread"><span class="clip">${master.name} <span class="caption">${note(master)}</span></span><${Badge} state=${master.role} /></li>`;
  return html`
    <${Card} title="Quorum">
      ${data ? html`<ul class="masters">${data.masters.map(row)}</ul><p class="caption">${verdict(data.masters)}</p>` : html`<${Loading} error=${error} />`}
    <//>
  `;
}

function Leases({ history }) {
  const { counters: now = {} } = useCluster();
  const before = history.data?.samples?.[0].counters ?? now;
  const lately = (counter) => Math.max(number(now[counter]) - number(before[counter]), 0);
  const rows = [
    ["Tasks started", "attemptsStarted"],
    ["Started from a lease", "leasesStarted"],
    ["Leases timed out", "leasesTimedOut"],
    ["Leases recalled", "leasesRecalled"],
  ];
  const columns = [
    { title: "", cell: ([label]) => label },
    { title: "Period", kind: "number", cell: ([, counter]) => count(lately(counter)) },
    { title: "Ever", kind: "number muted", cell: ([, counter]) => count(now[counter]) },
  ];
  const share = lately("attemptsStarted") ? `${percent(lately("leasesStarted"), lately("attemptsStarted"))} of starts` : "";
  return html`<${Card} title="Leases" detail=${share}><div class="compact"><${Table} columns=${columns} rows=${rows} rowKey=${([label]) => label} /></div><//>`;
}

function RecentJobs() {
  const { data, error } = useLive((signal) => call("JobService/ListJobs", { states: everyJobState, newestFirst: true, pageSize: recentJobs }, signal), []);
  return html`
    <${Card} title="Recent jobs" tools=${html`<a href=${href("jobs")}>All jobs</a>`}>
      ${!data ? html`<${Loading} error=${error} />` : data.jobs ? html`<${JobTable} jobs=${data.jobs} />` : html`<${NoJobs} />`}
    <//>
  `;
}

export function Overview({ query }) {
  const [period] = periods.find(([length]) => length === query.period) ?? periods[0];
  const { clusterId } = useCluster();
  const history = useLive((signal) => call("ClusterService/ListSamples", { period }, signal), [period], 5000);
  return html`
    <${Heading} title="Overview" detail="Cluster ${clusterId}">
      <${Choice} label="Period" options=${periods} value=${period} onChange=${(period) => amendQuery({ period })} />
    <//>
    <${Figures} />
    <div class="columns">
      <div class="stack tall"><${CapacityChart} history=${history} /></div>
      <div class="stack"><${Quorum} /><${Leases} history=${history} /></div>
    </div>
    <div class="halves"><${QueueChart} history=${history} /><${WaitChart} history=${history} /></div>
    <${RecentJobs} />
  `;
}
