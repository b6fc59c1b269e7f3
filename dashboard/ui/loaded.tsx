import type { ComponentChildren } from "preact";
import { ApiError, messageOf } from "../state/api.js";
import { type Live, refresh } from "../state/live.js";
import { useOverview } from "../state/overview.js";
import { Emblem } from "./emblem.js";
import { Empty } from "./empty.js";
import { Notice } from "./notice.js";
import { Prose } from "./prose.js";

/** Shows an answer once there is one, and until then that it is loading or why it could not. */
export function Loaded<T>({ live, children }: { live: Live<T>; children(data: T): ComponentChildren }) {
  const { data, error } = live;
  const shellTells = Boolean(useOverview().error);
  if (data !== undefined) {
    return (
      <>
        {Boolean(error) && !shellTells && (
          <Notice tone="warn" urgent>
            <strong>What follows is out of date.</strong>
            <p>{messageOf(error)}</p>
          </Notice>
        )}
        {children(data)}
      </>
    );
  }
  if (error instanceof ApiError && error.code === "not-found") {
    return (
      <Empty icon="search" title="Not found">
        <Prose text={error.message} />
      </Empty>
    );
  }
  if (error) {
    return (
      <div class="card empty" role="alert">
        <Emblem tone="bad" icon="error" />
        <strong>This could not be loaded</strong>
        <p>
          <Prose text={messageOf(error)} />
        </p>
        <button type="button" class="button" onClick={refresh}>
          Try again
        </button>
      </div>
    );
  }
  return (
    <div class="stack" aria-busy="true">
      <p class="unseen">Loading</p>
      <div class="skeleton" />
      <div class="skeleton" />
    </div>
  );
}
