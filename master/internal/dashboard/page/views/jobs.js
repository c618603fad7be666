import { html } from "../lib/ui.js";
import { call } from "../lib/api.js";
import { useCluster } from "../lib/cluster.js";
import { capital } from "../lib/format.js";
import { useLive } from "../lib/live.js";
import { amendQuery, href, isID } from "../lib/route.js";
import { everyJobState, JobTable, NoJobs } from "../parts/job-table.js";
import { Card, Choice, Empty, Heading, Loading, Pager } from "../parts/widgets.js";

const pageSize = 50;
const statesOf = new Map([
  ["", everyJobState],
  ["unfinished", ["STATE_WAITING", "STATE_RUNNING"]],
  ...["running", "waiting", "succeeded", "failed", "cancelled"].map((state) => [state, [`STATE_${state.toUpperCase()}`]]),
]);
const stateOptions = [...statesOf.keys()].map((state) => [state, capital(state || "all")]);

async function find({ search = "", state, user, class: name, page }, signal) {
  const filter = { states: statesOf.get(state) ?? everyJobState, user, class: name, newestFirst: true, pageSize };
  const [named, numbered] = await Promise.all([
    call("JobService/ListJobs", { ...filter, nameContains: search, page: isID(page) ? page : 0 }, signal),
    isID(search) && !page ? call("JobService/ListJobs", { ...filter, ids: [search] }, signal) : {},
  ]);
  const byID = new Map([...(numbered.jobs ?? []), ...(named.jobs ?? [])].map((job) => [job.id, job]));
  return { jobs: [...byID.values()], nextPage: named.nextPage };
}

function Results({ jobs, nextPage, query }) {
  if (jobs.length > 0) return html`<${JobTable} jobs=${jobs} />`;
  if (nextPage) return html`<${Empty} title="No match so far">There are older jobs to search.<//>`;
  if (Object.keys(query).length === 0) return html`<${NoJobs} />`;
  return html`<${Empty} title="No job matches"><a href=${href("jobs")}>Clear the filters</a><//>`;
}

export function Jobs({ query }) {
  const { classes, user } = useCluster();
  const { data, error } = useLive((signal) => find(query, signal), [query]);
  const filter = (changes) => amendQuery({ ...changes, page: "" });
  const field = (name) => ({ name, value: query[name] ?? "", onInput: ({ target }) => filter({ [name]: target.value }) });
  return html`
    <${Heading} title="Jobs" detail="The newest first" />
    <search class="row filters">
      <input type="search" class="grow" aria-label="Search by name or id" placeholder="Search by name or id" maxlength="1024" ...${field("search")} />
      <${Choice} label="State" options=${stateOptions} value=${query.state ?? ""} onChange=${(state) => filter({ state })} />
      <select aria-label="Class" ...${field("class")}>
        <option value="">All classes</option>
        ${classes.map((status) => html`<option value=${status.class}>${status.class}</option>`)}
      </select>
      <input type="search" class="short" aria-label="User" placeholder="User" maxlength="64" ...${field("user")} />
      <button aria-pressed=${query.user === user} onClick=${() => filter({ user: query.user === user ? "" : user })}>Mine</button>
    </search>
    <${Card}>
      ${data ? html`<${Results} ...${data} query=${query} />` : html`<${Loading} error=${error} />`}
      <${Pager} page=${query.page} nextPage=${data?.nextPage} first="Newest" next="Older" onChange=${(page) => amendQuery({ page })} />
    <//>
  `;
}
