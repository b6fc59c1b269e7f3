/** A stretch of time through which watchdogs made their checks. */
export interface CheckedSpan {
  since: number;
  checkedAt: number;
  /** With no check by then, the span is over. */
  lapsesAt: number;
}

/** A time without checks, as when the database or every process was down. */
export interface CheckGap {
  since: number;
  /** Null while it lasts. */
  until: number | null;
}

/** `spans` are oldest first. */
export function gapsBetween(spans: readonly CheckedSpan[], now: number): CheckGap[] {
  return spans.flatMap(({ checkedAt, lapsesAt }, index) => {
    const until = spans[index + 1]?.since ?? null;
    return (until ?? now) > lapsesAt ? [{ since: checkedAt, until }] : [];
  });
}

export function gapDuring(gaps: readonly CheckGap[], from: number, to: number): CheckGap | undefined {
  return gaps.findLast(({ since, until }) => since < to && (until === null || until > from));
}
