import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { ApiError, messageOf } from "../state/api.js";
import { useNow } from "../state/clock.js";
import { refresh } from "../state/live.js";
import { toast } from "../state/overlays.js";
import { isCurrent, useOverview } from "../state/overview.js";
import { useSignal } from "../state/signal.js";
import { briefTime } from "../text/format.js";
import { Icon } from "../ui/icon.js";
import { Notice } from "../ui/notice.js";
import { Prose } from "../ui/prose.js";

const GOOD_NEWS_MS = 10_000;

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

/** Says on every page that what it shows is no longer current. */
function Connection() {
  const { data, error } = useOverview();
  if (!error) return null;
  const loggedOut = error instanceof ApiError && error.code === "unauthenticated";
  if (!data && !loggedOut) return null;
  return (
    <Notice tone="bad" urgent>
      <div class="row apart">
        <div>
          <strong>This page is not updating.</strong> {messageOf(error)}
          {data && <p class="small">What you see is from {briefTime(data.status.at)}.</p>}
        </div>
        <button type="button" class="button" onClick={loggedOut ? () => location.reload() : refresh}>
          {loggedOut ? "Log in" : "Try again"}
        </button>
      </div>
    </Notice>
  );
}

function Toasts() {
  const shown = useSignal(toast);
  useEffect(() => {
    // Anything but good news stays until it is closed.
    if (shown?.tone !== "good") return;
    const timer = setTimeout(() => toast.set(null), GOOD_NEWS_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="toasts" role="status" aria-atomic="false">
      {shown && (
        <Notice tone={shown.tone}>
          <div class="toast">
            <p>
              <Prose text={shown.text} />
            </p>
            <button type="button" class="button quiet" aria-label="Close the message" onClick={() => toast.set(null)}>
              <Icon name="cross" />
            </button>
          </div>
        </Notice>
      )}
    </div>
  );
}
