import type { ComponentChildren } from "preact";
import { useNow } from "../state/clock.js";
import { isCurrent, useOverview } from "../state/overview.js";
import { Connection } from "./connection.js";
import { Toasts } from "./toasts.js";

/** While the data is stale, nothing in it is green, whichever page it holds. */
export function MainArea({ children }: { children: ComponentChildren }) {
  useNow();
  return (
    <main>
      <div class={isCurrent(useOverview()) ? "stack loose" : "stack loose stale"}>
        <Connection />
        {children}
      </div>
      <Toasts />
    </main>
  );
}
