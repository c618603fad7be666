// The page's place is in the fragment, as in "#/jobs/12?task=3", so that moving about asks no master for anything.
import { Store } from "./store.js";

function read() {
  const [path, search] = location.hash.split("?");
  const [, view, id = ""] = path.split("/");
  return { view: view || "overview", id, query: Object.fromEntries(new URLSearchParams(search)) };
}

export const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

/** Returns the address of a place. Empty values of the query are left out. */
export function href(path, query = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "")));
  return `#/${path}${search && "?"}${search}`;
}

/** Tells whether text from the address can stand for an id. */
export const isID = (text) => /^\d{1,18}$/.test(text);

/** Changes some of the query, without a new entry in the history. */
export function amendQuery(changes) {
  const { view, id, query } = route.value;
  history.replaceState(null, "", href(id ? `${view}/${id}` : view, { ...query, ...changes }));
  route.set(read());
}
