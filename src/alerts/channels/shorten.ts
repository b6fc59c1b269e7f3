type Escape = (text: string) => string;

const graphemes = new Intl.Segmenter("en");

/**
 * The longest start of a text whose escaped form has at most `maxChars` UTF-16 units. The cut is made before escaping
 * and between graphemes, so it splits neither an entity nor a character.
 */
export function shorten(text: string, maxChars: number, escapeText: Escape = (same) => same): string {
  if (text.length <= maxChars && escapeText(text).length <= maxChars) return escapeText(text);
  const segments = graphemes.segment(text.slice(0, maxChars + 2));
  const upTo = (end: number) => escapeText(`${text.slice(0, segments.containing(end)?.index ?? 0)}…`);
  let [fits, tooLong] = [0, Math.min(text.length, maxChars)];
  while (tooLong - fits > 1) {
    const middle = (fits + tooLong) >> 1;
    if (upTo(middle).length <= maxChars) fits = middle;
    else tooLong = middle;
  }
  return upTo(fits);
}

/** The most that each text may keep for all to fit into `room`. Short ones stay whole and leave more to the others. */
export function evenShare(lengths: readonly number[], room: number): number {
  let left = room;
  for (const [done, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (lengths.length - done));
    if (length > share) return share;
    left -= length;
  }
  return room;
}
