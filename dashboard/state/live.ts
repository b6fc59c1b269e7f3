import { useEffect, useRef, useState } from "preact/hooks";
import { signal } from "./signal.js";

export interface Live<T> {
  /** The latest answer. It stays while later requests fail. */
  data?: T;
  /** When that answer was asked for, by the browser's clock. */
  askedAt?: number;
  error?: unknown;
}

export const POLL_MS = 5_000;
export const SLOW_POLL_MS = 20_000;

const refreshes = signal(0);

/** Makes everything on the page load again now. */
export function refresh(): void {
  refreshes.set(refreshes.get() + 1);
}

document.addEventListener("visibilitychange", refresh);
addEventListener("online", refresh);

/** Loads now, and again and again while the tab is visible. It starts afresh when `key` changes. */
export function useLive<T>(load: () => Promise<T>, key: unknown, everyMs = POLL_MS): Live<T> {
  const identity = JSON.stringify(key);
  const [state, setState] = useState<Live<T> & { identity?: string }>({});
  const latestLoad = useRef(load);
  latestLoad.current = load;

  useEffect(() => {
    let timer: number | undefined;
    let known: Live<T> = {};
    // Only the latest round may report, so that a slow answer cannot undo a newer one.
    let latestRound = 0;

    async function ask() {
      clearTimeout(timer);
      if (document.hidden) return;
      const round = ++latestRound;
      const askedAt = Date.now();
      const outcome: Live<T> = await latestLoad.current().then(
        (data) => ({ data, askedAt }),
        (error: unknown) => ({ ...known, error }),
      );
      if (round !== latestRound) return;
      known = outcome;
      setState({ ...outcome, identity });
      timer = window.setTimeout(ask, outcome.error ? POLL_MS : everyMs);
    }

    void ask();
    const unsubscribe = refreshes.subscribe(ask);
    return () => {
      latestRound++;
      clearTimeout(timer);
      unsubscribe();
    };
  }, [identity, everyMs]);

  return state.identity === identity ? state : {};
}
