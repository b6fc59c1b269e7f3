import { isSecretName } from "./names.js";
import type { Span } from "./spans.js";

/** `name=`, `name: `, `"name":`, `\"name\":`, `user[name]=` and `'name' => `. */
const NAME = /(?<![\w-])([\w-]+)(?:\]|\\{0,7}["'])?[ \t]{0,8}(=>|[:=])[ \t]{0,8}/g;
const OPENING_QUOTE = /\\{0,7}["'`]/y;

/** Punctuation ends an unquoted value only where it looks like syntax, because passwords hold it too. */
const END_OF_WORD = /\s|[,;&](?=[\s"'\\]|$|[\w.%[\]-]{1,64}[=:])|\\?["'`)}\]>](?=[\s,;.:)}\]"'>\\]|$)/g;
const END_OF_PARAMETER = /[\s&#"<>]|['\\)](?=[\s",]|$)/g;
const END_OF_HEADER = /[\r\n]|(?<!=)\\?["'](?=\s{0,8}[,)}\]]|\s|$)/g;

/** Headers whose value has spaces in it: a scheme and a token, or a list of cookies. */
const HEADER_NAME = /(?:authori[sz]ation|cookie)$/i;
const SIGNATURE_NAME = /^(?:sig|auth|(?:[\w-]{0,20}[-_])?signature)$/i;
const LONGEST_FIRST_WORD = 16;
const LONG_KEY = /[\w-]{20,256}(?![\w./%-])/y;

/** What follows a colon in a sentence about a secret: "Invalid token: expired", "password: Required". */
const PROSE =
  /(?:an?|the|is|was|has|no|not|must|should|cannot|could|too|please|expected|unexpected|required|missing|invalid|incorrect|expired|revoked|malformed|unknown|unauthorized|failed|denied|empty|none|null|undefined|true|false|string)(?=[.,;:)]?(?:\s|$))/iy;

const BOOLEAN = /(?:true|false)(?=[\s,;&})\]]|$)/y;

/** Matches somewhere in every pair that is secret although its name alone is not. */
export const SECRET_PARAMETER_HINT = "[?&](?:sig|auth|key)|signature";

/** Finds the values of secret-named pairs in free text: query strings, headers, JSON, inspected objects. */
export function findSecretPairs(text: string): Span[] {
  const spans: Span[] = [];
  NAME.lastIndex = 0;
  for (let match = NAME.exec(text); match; match = NAME.exec(text)) {
    const [, name = "", separator] = match;
    const start = NAME.lastIndex;
    const before = text[match.index - 1];
    const inQuery = separator === "=" && (before === "?" || before === "&");
    if (!isSecretName(fullName(text, match.index, name)) && !(inQuery && isSecretParameter(name, text, start)))
      continue;
    // "POST /oauth/token: 401" ends in a path, not in a name.
    if (separator === ":" && (before === "/" || matchAt(PROSE, text, start))) continue;
    if (matchAt(BOOLEAN, text, start)) continue;

    const endOfValue = HEADER_NAME.test(name) ? END_OF_HEADER : END_OF_WORD;
    const span = findValue(text, start, inQuery ? END_OF_PARAMETER : endOfValue);
    if (span.end > span.start) spans.push(span);
    NAME.lastIndex = Math.max(start, span.end);
  }
  return spans;
}

/** Messages write "API key: …" as two words, and "key" alone says nothing. */
function fullName(text: string, start: number, name: string): string {
  const isSecondWord = text[start - 1] === " " && name.toLowerCase() === "key";
  return isSecondWord ? text.slice(Math.max(0, start - LONGEST_FIRST_WORD), start + name.length) : name;
}

function isSecretParameter(name: string, text: string, valueStart: number): boolean {
  return SIGNATURE_NAME.test(name) || (name === "key" && matchAt(LONG_KEY, text, valueStart) !== undefined);
}

function findValue(text: string, start: number, endOfValue: RegExp): Span {
  const quote = matchAt(OPENING_QUOTE, text, start);
  if (quote) return { start: start + quote.length, end: endOfQuoted(text, start + quote.length, quote) };
  const bracketed = text[start] === "{" || text[start] === "[";
  endOfValue.lastIndex = bracketed ? endOfBrackets(text, start) : start;
  return { start, end: endOfValue.exec(text)?.index ?? text.length };
}

/** An unclosed value runs to the end: the text may have been cut in the middle of the secret. */
function endOfQuoted(text: string, start: number, quote: string): number {
  // JSON inside JSON opens with \" and writes each backslash of the value twice.
  const escapes = quote.length - 1;
  let backslashes = 0;
  for (let index = start; index < text.length; index++) {
    if (text[index] === quote[escapes] && backslashes % (2 * quote.length) === escapes) return index - escapes;
    backslashes = text[index] === "\\" ? backslashes + 1 : 0;
  }
  return text.length;
}

function endOfBrackets(text: string, start: number): number {
  let depth = 0;
  for (let index = start; index < text.length; index++) {
    const char = text[index];
    if (char === '"' && text[index - 1] !== "\\") index = endOfQuoted(text, index + 1, char);
    else if (char === "{" || char === "[") depth++;
    else if ((char === "}" || char === "]") && --depth === 0) return index + 1;
  }
  return text.length;
}

function matchAt(sticky: RegExp, text: string, index: number): string | undefined {
  sticky.lastIndex = index;
  return sticky.exec(text)?.[0];
}
