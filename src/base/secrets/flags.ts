import { isSecretName } from "./names.js";
import type { Span } from "./spans.js";

const WORD = /"[^"\n]{0,256}"|'[^'\n]{0,256}'|\S+/g;
const HAS_FLAG = /(?:^|\s)--?[A-Za-z]/;

/** After one of these words, `-p` gives a password. To most other programs it is a port or a switch. */
const TAKES_PASSWORD = /(?:^|\/)(?:mysql\w*|mariadb[\w-]*|mongo\w*|sshpass|login)$|^-u\w/;
/** MySQL reads the word after a bare `-p` as the database. */
const ONLY_ATTACHED = /(?:^|\/)(?:mysql\w*|mariadb[\w-]*)$/;
const PORT = /^[\d.:]{1,21}(?:\/\w+)?$/;

const PROSE = /^(?:is|was|must|needs|takes|and|or|to|for|with|flag|option|requires?|required|cannot)\W?$/;

/** What has been seen of the command on a line. */
interface Command {
  takesPassword: boolean;
  onlyAttached: boolean;
  redis: boolean;
}

/** Finds passwords among a command's flags, as Node quotes them when the command fails: `--password x`, `-px`, `-u a:x`. */
export function findSecretFlags(text: string): Span[] {
  if (!HAS_FLAG.test(text)) return [];
  const spans: Span[] = [];
  let offset = 0;
  for (const line of text.split("\n")) {
    const command: Command = { takesPassword: false, onlyAttached: false, redis: false };
    let previous = "";
    for (const { index, 0: word } of line.matchAll(WORD)) {
      const start = secretStart(word, previous, command);
      if (start !== null) spans.push({ start: offset + index + start, end: offset + index + word.length });
      command.takesPassword ||= TAKES_PASSWORD.test(word);
      command.onlyAttached ||= ONLY_ATTACHED.test(word);
      command.redis ||= word.endsWith("redis-cli");
      previous = word;
    }
    offset += line.length + 1;
  }
  return spans;
}

/** Where in the word a secret begins, or null if it holds none. */
function secretStart(word: string, previous: string, command: Command): number | null {
  if (word.startsWith("-")) {
    const value = word.startsWith("-p") ? word.slice(2) : "";
    // Without the program's name, only a mix of letters and digits tells a password from a flag such as -preset.
    const mixed = value.length >= 8 && /\d/.test(value) && /[A-Za-z]/.test(value);
    return value !== "" && !PORT.test(value) && (command.takesPassword || mixed) ? 2 : null;
  }
  if (!previous.startsWith("-")) return null;
  if (previous === "-p") return command.takesPassword && !command.onlyAttached && !PORT.test(word) ? 0 : null;
  if (previous === "-a") return command.redis ? 0 : null;
  if (previous === "-u" || previous === "--user" || previous === "--proxy-user") {
    const colon = word.indexOf(":");
    return colon < 0 || colon === word.length - 1 || PORT.test(word) || word.includes("://") ? null : colon + 1;
  }
  const name = /^--?([\w-]+)$/.exec(previous)?.[1];
  // "--token is missing" is a sentence about the flag.
  return name && !name.startsWith("no-") && isSecretName(name) && !PROSE.test(word) ? 0 : null;
}
