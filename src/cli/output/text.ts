import { createRequire } from "node:module";
import { formatDuration } from "../../base/duration.js";
import { escapeMarks } from "../../base/text.js";
import type { Refs } from "../../engine/job/new-job.js";

let stringWidth: typeof import("string-width") | undefined;

/** The columns that a text takes. The library is loaded on use: it adds about 50 ms to a start, and ASCII needs none. */
export function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  stringWidth ??= createRequire(import.meta.url)("string-width") as typeof import("string-width");
  return stringWidth.default(text);
}

/** JSON that a terminal only shows. */
export function plainJson(value: unknown, indent?: number): string {
  return escapeMarks(JSON.stringify(value, null, indent));
}

export function shorten(text: string, columns: number): string {
  if (widthOf(text) <= columns) return text;
  let kept = "";
  let width = 0;
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    width += widthOf(segment);
    if (width >= columns) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Breaks at spaces, but not in a `command`, since the break would be copied with it. What is too long sticks out. */
export function wrap(text: string, columns: number): string[] {
  const lines: string[] = [];
  for (const word of text.match(/(?:`[^`]*`|[^ ])+/g) ?? [""]) {
    const last = lines.at(-1);
    if (last !== undefined && widthOf(last) + 1 + widthOf(word) <= columns) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines;
}

export function formatNumber(number: number): string {
  return number.toLocaleString("en");
}

/** "3 min ago" or "in 2 h", in one unit. */
export function relativeTime(time: string, now = Date.now()): string {
  const ms = now - Date.parse(time);
  if (Math.abs(ms) < 1000) return "just now";
  const amount = formatDuration(Math.round(Math.abs(ms) / 1000) * 1000).replace(/^(\S+ \S+) .*/, "$1");
  return ms > 0 ? `${amount} ago` : `in ${amount}`;
}

export function relativeOrNever(time: string | null, now?: number): string {
  return time === null ? "never" : relativeTime(time, now);
}

/** Empty unless both times are known. */
export function timeBetween(from: string | null, to: string | null): string {
  return from === null || to === null ? "" : formatDuration(Date.parse(to) - Date.parse(from));
}

/** "3 min ago by dana: key rotated". */
export function formatIntervention({ at, by, reason }: { at: string; by: string; reason: string | null }): string {
  return `${relativeTime(at)} by ${by}${reason === null ? "" : `: ${reason}`}`;
}

/** "2026-12-25 09:00:00", in the zone that `localZone` names. */
export function localTime(time: string | number): string {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}

export function localZone(): string {
  return Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
}

export function formatRefs(refs: Refs): string {
  return Object.entries(refs)
    .map(([name, value]) => `${name}=${value}`)
    .join(" ");
}
