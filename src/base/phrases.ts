import { formatDuration } from "./duration.js";

/** "1 job", "12,430 jobs". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** "12,430 of 50,000". */
export function share(done: number, total: number | null): string {
  return done.toLocaleString("en") + (total === null ? "" : ` of ${total.toLocaleString("en")}`);
}

/** "a, b, c, d, e and 7 more". */
export function listSome(items: readonly string[], shown = 5): string {
  const more = items.length > shown ? ` and ${(items.length - shown).toLocaleString("en")} more` : "";
  return items.slice(0, shown).join(", ") + more;
}

export function isoTime(time: number): string {
  return new Date(time).toISOString();
}

export function isoTimeOrNull(time: number | null): string | null {
  return time === null ? null : isoTime(time);
}

/** "2026-03-01T09:02:00Z (5 min ago)", or "… (in 5 min)". */
export function moment(iso: string, now: number): string {
  const ahead = Date.parse(iso) - now;
  const distance = ahead > 0 ? `in ${formatDuration(ahead)}` : `${formatDuration(-ahead)} ago`;
  return `${iso.replace(/\.\d+Z$/, "Z")} (${distance})`;
}

/** Other people's text as one line that ends like a sentence. */
export function sentence(text: string): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return /[.!?…]$/.test(line) ? line : `${line}.`;
}

/** A command that can be pasted into a shell, whatever a job is called. */
export function command(...words: string[]): string {
  return `\`jobwarden ${words.map(shellWord).join(" ")}\``;
}

function shellWord(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  if (!/\p{Cc}|[^\S ]| {2}/u.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  // Such white space is printed as one space, which would make it another word.
  const escaped = (text: string) =>
    [...new TextEncoder().encode(text)].map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
  return `$'${word.replace(/[\s\p{Cc}'\\]/gu, escaped)}'`;
}
