import { html } from "../lib/ui.js";
import { call } from "../lib/api.js";
import { useCluster } from "../lib/cluster.js";
import { bytes, count, plural } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { amendQuery } from "../lib/route.js";
import { Badge, Card, Empty, Gauge, Heading, Loading, Pager, Swatch, Table } from "../parts/widgets.js";

const pageSize = 100;
const uses = [
  ["used", "in use", "var(--running)"],
  ["held", "held for offers", "var(--held)"],
  ["reserved", "reserved", "var(--reserved)"],
];

const load = (field, format) => (node) => {
  const total = node.profile.capacity[field];
  const parts = uses.map(([use, , colour]) => [node[use]?.[field], colour]);
  return html`<${Gauge} figure=${format(node.used?.[field])} of="of ${format(total)}" parts=${parts} total=${total} />`;
};

const tags = (texts) => html`<div class="tags">${texts.map((text) => html`<span class="tag">${text}</span>`)}</div>`;

const traits = ({ profile: { labels = {}, capacity }, used }) => [
  ...Object.entries(capacity.named ?? {}).map(([name, total]) => `${name} ${used?.named?.[name] ?? 0} of ${total}`),
  ...Object.entries(labels).map(([name, value]) => `${name}=${value}`),
];

const columns = [
  { title: "Node", cell: ({ profile }) => html`<strong>${profile.name}</strong>` },
  { title: "State", kind: "prose", cell: ({ state, reason }) => html`<${Badge} state=${state} /> <bdi class="muted">${reason}</bdi>` },
  { title: "CPUs", cell: load("cpus", count) },
  { title: "Memory", kind: "optional", cell: load("memoryBytes", bytes) },
  { title: "Tasks", kind: "number", cell: (node) => count(node.running) },
  { title: "Leases", kind: "number", cell: (node) => count(node.leases) },
  { title: "Datasets", kind: "optional", cell: ({ profile }) => tags(profile.datasets ?? []) },
  { title: "Labels and resources", kind: "optional", cell: (node) => tags(traits(node)) },
];

function Results({ nodes, search }) {
  if (nodes) return html`<${Table} columns=${columns} rows=${nodes} rowKey=${(node) => node.profile.name} />`;
  if (search) return html`<${Empty} title="No node has such a name" />`;
  return html`<${Empty} title="No nodes yet" command="ssh MASTER stoker invite worker | stoker join worker">To add one, type this on it:<//>`;
}

export function Nodes({ query: { search = "", page } }) {
  const { nodes, readyNodes } = useCluster();
  const { data, error } = useLive((signal) => call("ClusterService/ListNodes", { nameContains: search, page, pageSize }, signal), [search, page]);
  return html`
    <${Heading} title="Nodes" detail="${count(readyNodes)} of ${plural(nodes, "node")} ready">
      <div class="legend">${uses.map(([, label, colour]) => html`<span><${Swatch} colour=${colour} />${label}</span>`)}</div>
      <input type="search" aria-label="Search by name" placeholder="Search by name" maxlength="64" value=${search} onInput=${({ target }) => amendQuery({ search: target.value, page: "" })} />
    <//>
    <${Card}>
      ${data ? html`<${Results} nodes=${data.nodes} search=${search} />` : html`<${Loading} error=${error} />`}
      <${Pager} page=${page} nextPage=${data?.nextPage} first="First" next="Next" onChange=${(page) => amendQuery({ page })} />
    <//>
  `;
}
