import type { LimitStatus } from "../../state/api.js";
import { duration, number } from "../../text/format.js";
import { Prose } from "../../ui/prose.js";

/** What is configured, then what differs from that just now and why. */
export function LimitsInForce({ limits }: { limits: LimitStatus }) {
  const { concurrency, perKey, rate, window, adaptive } = limits.configured;
  const cap = limits.cap || concurrency;
  const terms = [
    cap !== null && `${number(cap)} at once`,
    perKey !== null && `${number(perKey)} for each key`,
    rate && `${number(rate.limit)} every ${duration(rate.perMs)}`,
    window,
    adaptive && "adapts to the database",
  ].filter(Boolean);
  return (
    <>
      {terms.length > 0 && <p>{terms.join(" · ")}</p>}
      {limits.notes.map((note, index) => (
        <p key={index} class="muted small">
          <Prose text={note} />
        </p>
      ))}
    </>
  );
}
