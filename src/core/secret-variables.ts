import { isSecretName } from "./secret-names.js";
import { findSecretShapes } from "./secret-shapes.js";

/** Endings that mean a secret in a variable's name, although they would not in a field's. */
const SECRET_VARIABLE = /_(?:pass|pw)$/i;
/** Names that hold a secret or a setting: MAILGUN_KEY and SORT_KEY, PASSWORD_PROD and PASSWORD_RESET_URL. */
const DOUBTFUL_VARIABLE = /(?:^|_)(?:keys?|auth|salt|pepper|pat|dsn|webhook|token|secret|password|apikey)(?:_|\d*$)/i;
/** To a shell, PWD is the folder. */
const NEVER_SECRET = /^(?:OLD)?PWD$|(?:^|_)(?:public|publishable)_key$|_(?:file|path|dir|sock)$/i;

/** Settings, and the passwords that development setups come with. Masking them would riddle every message. */
const COMMON_WORDS = new Set(
  `true false none null undefined auto enabled disabled required optional include omit same-origin default local localhost
  development production staging test testing example secret password token admin root user guest postgres postgresql
  mysql redis mongo`.split(/\s+/),
);
const SMALL_NUMBER = /^\d{1,5}$/;
const PATH_OF_FILE = /^(?:\.{0,2}\/|~\/|[A-Z]:\\)(?:[\w .-]+[/\\])*[\w -]*\.[a-z]{2,5}$|^\/(?:run|etc|var)\//;
const WORD = /[A-Za-z\d+=]{16,}/g;

/** What is secret in an environment variable: its value, a part such as the password of a URL, or nothing. */
export function secretsOfVariable(name: string, value: string, declared: boolean): string[] {
  if (NEVER_SECRET.test(name) || PATH_OF_FILE.test(value)) return [];
  const parts = findSecretShapes(value).map(({ start, end }) => value.slice(start, end));
  const secrets = parts.flatMap((part) => [part, decodePercents(part)]);
  if (isSecretName(name) || SECRET_VARIABLE.test(name)) secrets.push(value);
  else if (declared || DOUBTFUL_VARIABLE.test(name)) secrets.push(...randomParts(value));
  return secrets.filter((secret) => !isCommon(secret.trim()));
}

/** Unlike `decodeURIComponent`, it leaves a stray "%" as it is and does not throw. */
function decodePercents(text: string): string {
  return text.replace(/(?:%[\dA-F]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

/** Of a URL only the random words count, so that an error still shows its host. */
function randomParts(value: string): string[] {
  const words = (value.match(WORD) ?? []).filter(looksRandom);
  if (value.includes("://")) return words;
  return words.length > 0 || (/^\S{20,}$/.test(value) && looksRandom(value)) ? [value, ...words] : [];
}

/** Names and words seldom change between letters and digits, or to upper case, and a key does so all the time. */
function looksRandom(text: string): boolean {
  return (text.match(/\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]/g)?.length ?? 0) >= 4;
}

function isCommon(value: string): boolean {
  return value === "" || SMALL_NUMBER.test(value) || COMMON_WORDS.has(value.toLowerCase());
}
