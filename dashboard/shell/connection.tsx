import { ApiError, messageOf } from "../state/api.js";
import { refresh } from "../state/live.js";
import { useOverview } from "../state/overview.js";
import { briefTime } from "../text/format.js";
import { Notice } from "../ui/notice.js";

/** Says on every page that what it shows is no longer current. */
export function Connection() {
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
