import { useEffect } from "preact/hooks";
import { toast } from "../state/overlays.js";
import { useSignal } from "../state/signal.js";
import { Icon } from "../ui/icon.js";
import { Notice } from "../ui/notice.js";
import { Prose } from "../ui/prose.js";

const GOOD_NEWS_MS = 10_000;

export function Toasts() {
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
