import { useEffect, useState } from "./ui.js";

/** A load rests at least this many times as long as it took, so a costly view cannot keep a master busy. */
const restFactor = 5;
const longestRest = 15_000;

const refreshes = new EventTarget();

/** Makes every live value load again now. */
export function refresh() {
  refreshes.dispatchEvent(new Event("refresh"));
}

document.addEventListener("visibilitychange", refresh);

/**
 * Calls `load(signal)` now, when an input changes, and again and again while the page is visible.
 * Returns `{data, error}`, both absent at first. The old data stays until the new arrives.
 */
export function useLive(load, inputs, every = 2000) {
  const [result, setResult] = useState({});
  useEffect(() => {
    let timer, latest;
    const stop = () => {
      clearTimeout(timer);
      latest?.abort();
    };
    const start = async () => {
      stop();
      if (document.hidden) return;
      const { signal } = (latest = new AbortController());
      const began = performance.now();
      const outcome = await load(signal).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (signal.aborted) return;
      setResult(outcome);
      timer = setTimeout(start, Math.max(every, Math.min(restFactor * (performance.now() - began), longestRest)));
    };
    start();
    refreshes.addEventListener("refresh", start);
    return () => {
      stop();
      refreshes.removeEventListener("refresh", start);
    };
  }, [...inputs, every]);
  return result;
}
