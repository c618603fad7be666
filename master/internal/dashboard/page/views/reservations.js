import { html } from "../lib/ui.js";
import { call } from "../lib/api.js";
import { useControls } from "../lib/cluster.js";
import { clock, elapsed, plural, resources, word } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { Action, useAction } from "../parts/action.js";
import { Lanes } from "../parts/lanes.js";
import { Badge, Card, Empty, Heading, Loading, Swatch, Table } from "../parts/widgets.js";

const day = 86_400_000;
const mostEnded = 20;
const mostLanes = 40;
const mostNodesNamed = 3;

/** Returns those that are valid, and then the last few that ended within a day. */
async function load(signal) {
  const all = [];
  const request = { endedSince: new Date(Date.now() - day).toISOString() };
  do {
    const { reservations = [], nextPage } = await call("ReservationService/ListReservations", request, signal);
    all.push(...reservations);
    request.page = nextPage;
  } while (request.page);
  all.reverse();
  return [...all.filter((r) => !r.endedAt), ...all.filter((r) => r.endedAt).slice(0, mostEnded)];
}

const size = ({ count, piece }) => `${count} × ${resources(piece)}`;

function Timeline({ reservations }) {
  const now = Date.now();
  const end = (r) => Date.parse(r.endedAt ?? r.expiresAt);
  const first = Math.max(Math.min(now, ...reservations.map((r) => Date.parse(r.requestedAt))), now - day);
  const to = Math.max(now, ...reservations.map(end));
  const from = first - (to - first) / 20;
  const place = (time) => (100 * (Math.max(time, from) - from)) / (to - from);
  const bar = (kind, start, stop) => html`<span class="period ${kind}" style=${{ left: `${place(start)}%`, width: `${place(stop) - place(start)}%` }}></span>`;
  const lanes = reservations.map((r) => ({
    key: r.id,
    label: html`<span class="muted">${r.id}</span> ${r.user}`,
    content: html`
      ${bar(r.endedAt ? "over" : "asked", Date.parse(r.requestedAt), r.grantedAt ? Date.parse(r.grantedAt) : end(r))}
      ${r.grantedAt && bar(r.endedAt ? "over" : "kept", Date.parse(r.grantedAt), end(r))}
      <span class="now" style=${{ left: `${place(now)}%` }}></span>
    `,
  }));
  return html`
    <${Lanes} from=${from} to=${to} lanes=${lanes} />
    <div class="legend">
      <span><${Swatch} colour="var(--reserved)" />granted</span>
      <span><${Swatch} colour="var(--hatched)" />pending</span>
      <span><${Swatch} colour="var(--waiting)" />ended</span>
      <span class="when">The line is now</span>
    </div>
  `;
}

function Form() {
  const [busy, act] = useAction();
  const submit = (event) => {
    event.preventDefault();
    const { cpus, memory, pieces, length, unit } = Object.fromEntries(new FormData(event.target));
    const request = { piece: { cpus, memoryBytes: Math.round(memory * 2 ** 30) }, count: pieces, validity: `${length * unit}s` };
    act("ReservationService/Reserve", request, ({ reservation }) => `Reservation ${reservation.id} is ${word(reservation.state)}.`);
  };
  return html`
    <form class="fields" onSubmit=${submit}>
      <label>CPUs a piece<input name="cpus" type="number" min="1" required defaultValue="1" /></label>
      <label>GiB a piece<input name="memory" type="number" min="0" step="any" placeholder="None" /></label>
      <label>Pieces<input name="pieces" type="number" min="1" max="1000000" required defaultValue="1" /></label>
      <span class="caption">Each piece is on one node.</span>
      <label>Valid for<input name="length" type="number" min="1" required defaultValue="1" /></label>
      <select name="unit" aria-label="Unit of time">
        <option value="3600">hours</option>
        <option value="60">minutes</option>
        <option value="86400">days</option>
      </select>
      <button class="primary" aria-busy=${busy}>Reserve</button>
    </form>
  `;
}

function Release({ reservation }) {
  const { id, endedAt } = reservation;
  if (!useControls()(reservation) || endedAt) return null;
  const confirm = { title: `Release reservation ${id}?`, detail: `Grids can then use its ${size(reservation)}.`, yes: "Release it" };
  return html`<${Action} label="Release" name="Release reservation ${id}" method="ReservationService/Release" request=${{ reservation: id }} confirm=${confirm} done=${() => `Reservation ${id} is released.`} />`;
}

function nodes({ shares = {} }) {
  const names = Object.keys(shares).sort();
  return names.length > mostNodesNamed ? plural(names.length, "node") : names.join(", ");
}

const columns = [
  { title: "Reservation", cell: (r) => html`<span class="name"><span class="muted">${r.id}</span>${r.user}</span>` },
  { title: "State", cell: (r) => html`<${Badge} state=${r.state} />` },
  { title: "Size", kind: "prose", cell: size },
  { title: "On", kind: "optional muted", cell: nodes },
  { title: "Asked at", kind: "spare number", cell: (r) => clock(r.requestedAt) },
  { title: "Until", kind: "optional number", cell: (r) => clock(r.endedAt ?? r.expiresAt) },
  { title: "Left", kind: "optional number", cell: (r) => !r.endedAt && elapsed(new Date().toISOString(), r.expiresAt) },
  { title: "Actions", kind: "actions", cell: (r) => html`<${Release} reservation=${r} />` },
];

export function Reservations() {
  const { data, error } = useLive(load, []);
  const none = html`<${Empty} title="Nothing is reserved" command="stoker reserve --cpus 4 --for 2h">Use the form, or type:<//>`;
  return html`
    <${Heading} title="Reservations" detail="Capacity that is kept from grids, for local work" />
    <div class="columns">
      <div class="stack">
        <${Card} title="Timeline" detail=${data?.length > mostLanes && `the first ${mostLanes}`}>
          ${!data ? html`<${Loading} error=${error} />` : data.length > 0 ? html`<${Timeline} reservations=${data.slice(0, mostLanes)} />` : none}
        <//>
        ${data?.length > 0 && html`<${Card}><${Table} columns=${columns} rows=${data} rowKey=${(r) => r.id} /><//>`}
      </div>
      <div class="stack"><${Card} title="New reservation"><${Form} /><//></div>
    </div>
  `;
}
