import { distance } from "fastest-levenshtein";

const MAX_WORD_CHARS = 200;

/** Gives ` Did you mean "x"?` to append to a message, or "" when no known name is close. */
export function didYouMean(word: string, known: readonly string[]): string {
  if (word.length > MAX_WORD_CHARS) return "";
  const typed = word.toLowerCase();
  let nearest: string | undefined;
  let nearestEdits = Number.POSITIVE_INFINITY;
  for (const name of known) {
    const candidate = name.toLowerCase();
    const edits = distance(typed, candidate);
    if (edits < nearestEdits && isClose(typed, candidate, edits)) {
      nearest = name;
      nearestEdits = edits;
    }
  }
  return nearest === undefined ? "" : ` Did you mean "${nearest}"?`;
}

function isClose(typed: string, candidate: string, edits: number): boolean {
  const shorter = Math.min(typed.length, candidate.length);
  const longer = Math.max(typed.length, candidate.length);
  if (edits <= Math.floor(longer / 3)) return true;
  // Two swapped letters count as two edits, which is more than a short name is otherwise allowed.
  if (edits === 2 && [...typed].sort().join("") === [...candidate].sort().join("")) return true;
  return shorter >= 4 && (candidate.includes(typed) || typed.includes(candidate));
}
