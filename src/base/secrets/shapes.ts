/*
 * Every pattern here takes linear time. A repeat is bounded, or cannot fail once it has begun, or stops
 * at a character that the pattern's own beginning contains. Keep it so: the text comes from outside.
 */
import { SECRET_NAME_HINT } from "./names.js";
import { findSecretPairs, SECRET_PARAMETER_HINT } from "./pairs.js";
import type { Span } from "./spans.js";

const KEY_PREFIXES = [
  /[sr]k_(?:live|test)_\w{4}/,
  /sk-[\w-]{16}/,
  /gh[pousr]_[A-Za-z\d]{8}/,
  /github_pat_\w{8}/,
  /glpat-[\w-]{8}/,
  /xox[a-z]-[\w-]{8}/,
  /xapp-\d-[\w-]{8}/,
  /(?:AKIA|ASIA)[A-Z\d]{16}/,
  /AIza[\w-]{30}/,
  /ya29\.[\w-]{16}/,
  /whsec_[\w+/]{4}[\w+/=]*/,
  /SG\.[\w-]{8}[\w.-]*/,
  /npm_[A-Za-z\d]{30}/,
  /shp(?:at|ss|ca)_\w{16}/,
  /hf_[A-Za-z]{30}/,
]
  .map((prefix) => prefix.source)
  .join("|");

/** Not in the middle of a word, though straight after an escape such as `\n` or `%20` is fine. */
const WORD_START = String.raw`(?:(?<![A-Za-z\d])|(?<=\\[nrt]|%[\dA-F]{2}))`;

const WEBHOOK_ADDRESS =
  /hooks\.slack\.com\/(?:services|workflows|triggers)\/|discord(?:app)?\.com\/api\/(?:v\d\d?\/)?webhooks\/|api\.telegram\.org\/bot|hc-ping\.com\//
    .source;

interface Shape {
  /** Its first group is the secret, and ends where the match ends. */
  pattern: RegExp;
  confirm?: (candidate: string) => boolean;
}

const SHAPES: readonly Shape[] = [
  // A URL's password with an unescaped "/", "?" or "#". Digits alone are a port, and "[" begins an IPv6 address.
  { pattern: /:\/\/[^\s/?#":@[]*:(?!\d+[/?#:),])([^\s"@]{1,256})(?=@)/g },
  { pattern: new RegExp(String.raw`${WORD_START}((?:${KEY_PREFIXES})[\w-]*)`, "g") },
  { pattern: new RegExp(String.raw`(?:${WEBHOOK_ADDRESS})([\w/:%-]+)`, "gi") },
  { pattern: /(?:(?<![\w-])|(?<=\\[nrt]|%[\dA-F]{2}))(eyJ[\w-]+\.[\w-]+(?:\.[\w-]+){0,3})/g },
  { pattern: /(-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY[\s\S]*?(?:-----END [A-Z\d ]{1,50}-----|$))/g },
  { pattern: /bearer(?: {1,8}|%20)([\w.~+/=|:-]*[\w~+/=-])/gi, confirm: isBearerToken },
  { pattern: /basic {1,8}([A-Za-z\d+/]{4}[A-Za-z\d+/=]*)/gi, confirm: isBasicLogin },
];

/** Up to the last "@" before the path, since people leave an "@" in a password unescaped. */
const URL_LOGIN = /:\/\/([^\s/?#"]*)@/g;
const SHORTEST_TOKEN_AS_USER = 20;

export const HINT = new RegExp(
  [
    SECRET_NAME_HINT,
    SECRET_PARAMETER_HINT,
    KEY_PREFIXES,
    WEBHOOK_ADDRESS,
    "eyJ|basic ",
    String.raw`://(?:[^/ ]*@|[^/: ]*:(?!\d+[/?#]))`,
  ].join("|"),
  "i",
);

/**
 * Every match of `HINT` holds one of these. The engine tries plain words three times as fast as patterns, and each input
 * and result is searched.
 */
const HINT_WORDS = new RegExp(
  [
    "aiza akia asia auth basic bearer card cc cookie cred cvc cvv discord eyj gho_ ghp_ ghr_ ghs_ ghu_ github glpat hc- hf_",
    String.raw`hooks jwt k_live k_test key npm_ otp pass pin(?!g) pwd secret security sg\. shp sig sk- telegram token whsec xapp xox ya29 ://`,
  ]
    .join(" ")
    .replaceAll(" ", "|"),
  "i",
);

/** A quick test on text, or on its JSON form: false means that it holds no secret name and no secret shape. */
export function mayHoldSecret(text: string): boolean {
  return HINT_WORDS.test(text) && HINT.test(text);
}

/** Finds what looks like a secret whoever it belongs to. The spans may overlap. */
export function findSecretShapes(text: string): Span[] {
  if (!mayHoldSecret(text)) return [];
  const spans = findSecretPairs(text).concat(findUrlCredentials(text));
  for (const { pattern, confirm } of SHAPES) {
    for (const match of text.matchAll(pattern)) {
      const [whole, secret = ""] = match;
      const end = match.index + whole.length;
      if (!confirm || confirm(secret)) spans.push({ start: end - secret.length, end });
    }
  }
  return spans;
}

function findUrlCredentials(text: string): Span[] {
  const spans: Span[] = [];
  for (const { index, 1: login = "" } of text.matchAll(URL_LOGIN)) {
    const start = index + "://".length;
    const userLength = login.includes(":") ? login.indexOf(":") : login.length;
    const password = login.slice(userLength + 1);
    if (password !== "") spans.push({ start: start + userLength + 1, end: start + login.length });
    // Some services take the token in the user's place, with no password or a fixed one.
    if (userLength >= SHORTEST_TOKEN_AS_USER && /^(?:x|x-oauth-basic)?$/i.test(password)) {
      spans.push({ start, end: start + userLength });
    }
  }
  return spans;
}

/** "Bearer token missing" and `Bearer realm="api"` are prose. */
function isBearerToken(candidate: string): boolean {
  return !/^(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,14})[=:]?$/.test(candidate);
}

/** "Basic plan" is prose; a login decodes to `user:password`. */
function isBasicLogin(candidate: string): boolean {
  const login = Buffer.from(candidate, "base64").toString();
  return login.includes(":") && !/[\p{Cc}\uFFFD]/u.test(login.trimEnd());
}
