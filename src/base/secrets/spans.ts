export const REDACTED = "[redacted]";

/** A part of a text to hide, from `start` up to but not including `end`. */
export interface Span {
  start: number;
  end: number;
  /** What stands in its place, when that is not `REDACTED`. */
  mask?: string;
}

/**
 * Every finder reads the original text and the spans are replaced together. Replacing one after the
 * other would let one mask break up a secret that overlaps it, and leave the rest showing.
 */
export function maskSpans(text: string, spans: Span[]): string {
  if (spans.length === 0) return text;
  const merged: Span[] = [];
  for (const span of spans.sort((a, b) => a.start - b.start)) {
    const last = merged.at(-1);
    if (last && span.start <= last.end) {
      merged[merged.length - 1] = { start: last.start, end: Math.max(last.end, span.end) };
    } else {
      merged.push(span);
    }
  }
  let masked = "";
  let position = 0;
  for (const { start, end, mask = REDACTED } of merged) {
    masked += text.slice(position, start) + mask;
    position = end;
  }
  return masked + text.slice(position);
}
