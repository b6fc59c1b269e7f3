/** In these patterns a space stands for the joint between two words: `apiKey`, `api_key`, `API-KEY`. */
function anyOf(...patterns: string[]): string {
  return `(?:${patterns.join("|").replaceAll(" ", "[-_. ]{0,2}")})`;
}

const SECRET_ENDING = anyOf(
  "pass (?:words?|wd|phrase|code)",
  "pwd",
  "(?:db|pg|smtp|mail|ftp|redis|proxy|user|admin|auth) pass",
  "secrets?",
  "token",
  "(?:access|refresh|api|auth) tokens",
  "(?:api|private|secret|access|signing|encryption|master|auth|license|subscription|account|jobwarden) keys?",
  "authori[sz]ation",
  "auth header",
  "basic auth",
  "bearer",
  "jwt",
  "cookies?",
  "credentials?",
  "(?:card|cc) (?:number|num|no)",
  "credit card",
  "cv[vc]",
  "security code",
);

/** Words that say in which form the secret comes, so that the field still holds it. */
const FORM = anyOf(
  "hash",
  "confirm(?:ation)?",
  "value",
  "header",
  "string",
  "plain",
  "raw",
  "pem",
  "json",
  "base",
  "hex",
);

// A name is judged by its end: `accessToken` holds a token, `tokenCount` and `passwordChangedAt` do not.
const SECRET_NAME = new RegExp(`(?:^pass|${SECRET_ENDING}(?:[-_. ]?${FORM})?)[-_\\d\\]]*$`, "i");
/** These count only as words of their own: `cardPin` and `OTP_CODE` are secret, `spin` is not. */
const SHORT_WORD = "(?:t?otp|pin)(?:[-_. ]?code)?";
const SHORT_NAME = new RegExp(`(?:^|[^a-z])${SHORT_WORD}[-_\\d\\]]*$`, "i");
const CURSOR_NAME = new RegExp(`${anyOf("(?:page|next|continuation|pagination|sync|idempotency) token")}$`, "i");
const LONGEST_ENDING = 64;

/** Matches somewhere in every secret name, and in some others. */
export const SECRET_NAME_HINT = `pass|${SECRET_ENDING}|${SHORT_WORD}(?![a-z])`;

/** Whether a field, header or parameter of this name holds a secret, in any casing. */
export function isSecretName(name: string): boolean {
  const ending = name.slice(-LONGEST_ENDING);
  if (SECRET_NAME.test(ending)) return !CURSOR_NAME.test(ending);
  return /otp|pin/i.test(ending) && SHORT_NAME.test(ending.replace(/(?<=[a-z])(?=[A-Z])/g, "_"));
}
