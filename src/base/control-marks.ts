/** What a terminal acts on instead of showing: control characters, and the marks that reorder a line. */
const ACTIVE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Text on one line that a terminal only shows. Everything that comes from a job or a file goes through here. */
export function plain(text: string): string {
  return text.replace(/[\t\n\r]+/g, " ").replace(ACTIVE, escapeCharacter);
}

/** JSON escapes only some of the characters that a terminal acts on. This escapes the rest, and it still parses alike. */
export function escapeMarks(lines: string): string {
  return lines.replace(ACTIVE, (mark) => (mark === "\n" || mark === "\t" ? mark : escapeCharacter(mark)));
}

function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
