import { useLayoutEffect, useState } from "./ui.js";

/** A value that outlives components. */
export class Store {
  listeners = new Set();

  constructor(value) {
    this.value = value;
  }

  set(value) {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }

  /** Returns the function that stops listening. */
  listen(listener) {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

/** Returns a store's value, and renders again when it changes. */
export function useStore(store) {
  const [, setValue] = useState(store.value);
  useLayoutEffect(() => store.listen(setValue), [store]);
  return store.value;
}
