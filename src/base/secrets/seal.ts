/*
 * Sealed text is `jw1.<key id>.<base64url of nonce, ciphertext and tag>`: AES-256-GCM with a random
 * 96-bit nonce, and the first two parts as associated data. The key id is derived from the key by HMAC.
 * It picks the key that opens the text, and lets a message say which key is missing.
 */

import {
  createCipheriv,
  createDecipheriv,
  createHmac,
  createSecretKey,
  type KeyObject,
  randomBytes,
} from "node:crypto";
import type { JobwardenErrorCode } from "../error-codes.js";
import { brand, JobwardenError, UsageError } from "../errors.js";

const VERSION = "jw1";
const CIPHER = "aes-256-gcm";
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const KEY_TEXT = /^[\w+/-]{43}=?$/;

export const SET_A_KEY =
  'Set JOBWARDEN_KEY ("openssl rand -base64 32" makes one), or say encryptionKeys: false in the config.';

/** No configured key opens a sealed value. The stored value is untouched, so it opens once the key is back. */
export class MissingKeyError extends JobwardenError {
  static {
    brand(MissingKeyError, "MissingKeyError");
  }
  override name = "MissingKeyError";
  override readonly code: JobwardenErrorCode = "missing-key";
}

/** The configured keys. It holds them in closures, so logging or serialising it shows none. */
export interface Keyring {
  readonly canSeal: boolean;
  /** Secrets may not be stored unsealed, so without a key they are refused. */
  readonly mustSeal: boolean;
  /** Seals with the first key. */
  seal(text: string): string;
  /** Opens with any key, or throws `MissingKeyError`. */
  open(sealed: string): string;
}

interface Key {
  id: string;
  secret: KeyObject;
}

/** A new key, as `encryptionKeys` and JOBWARDEN_KEY take it. */
export function generateKey(): string {
  return randomBytes(KEY_BYTES).toString("base64");
}

/** Undefined and empty entries are skipped: they are environment variables that are not set. */
export function parseKeys(keys: readonly (string | undefined)[], { mustSeal = false } = {}): Keyring {
  const parsed = keys.flatMap(parseKey);
  return {
    canSeal: parsed.length > 0,
    mustSeal,
    seal: (text) => seal(text, parsed[0]),
    open: (sealed) => open(sealed, parsed),
  };
}

/** Whether a job's stored secrets are sealed. Plain ones are JSON, which never begins this way. */
export function isSealed(secrets: string): boolean {
  return /^jw\d+\./.test(secrets);
}

function parseKey(entry: unknown, index: number): Key[] {
  const text = typeof entry === "string" ? entry.trim() : entry;
  if (text === undefined || text === "") return [];
  if (typeof text !== "string" || !KEY_TEXT.test(text)) {
    throw new UsageError(
      `Encryption key ${index + 1} (from encryptionKeys or JOBWARDEN_KEY) is not 32 bytes in base64. ` +
        'Check that it was copied whole, or make one with "openssl rand -base64 32".',
    );
  }
  const secret = createSecretKey(Buffer.from(text, "base64"));
  return [{ id: createHmac("sha256", secret).update("jobwarden key id").digest("hex").slice(0, 12), secret }];
}

function seal(text: string, key: Key | undefined): string {
  if (!key) {
    throw new UsageError(
      `This holds a secret, and in production secrets are never stored unsealed. Nothing was stored. ${SET_A_KEY}`,
    );
  }
  const header = `${VERSION}.${key.id}`;
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key.secret, nonce).setAAD(Buffer.from(header));
  const body = Buffer.concat([nonce, cipher.update(text, "utf8"), cipher.final(), cipher.getAuthTag()]);
  return `${header}.${body.toString("base64url")}`;
}

function open(sealed: string, keys: readonly Key[]): string {
  const [, id, body] = /^jw1\.([\da-f]{12})\.([\w-]+)$/.exec(sealed) ?? [];
  if (id === undefined || body === undefined) {
    throw new MissingKeyError(
      "The job's secrets are sealed in a format that this version cannot read. " +
        "Upgrade jobwarden, or requeue the job with a corrected input.",
    );
  }
  const key = keys.find((candidate) => candidate.id === id);
  if (!key) {
    const held = keys.length === 0 ? "has no key" : `has only ${keys.map((other) => other.id).join(", ")}`;
    throw new MissingKeyError(
      `The job's secrets are sealed with encryption key ${id}, and this process ${held}. ` +
        "Add that key to encryptionKeys or set it as JOBWARDEN_KEY, then requeue the job.",
    );
  }
  try {
    const bytes = Buffer.from(body, "base64url");
    const decipher = createDecipheriv(CIPHER, key.secret, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAAD(Buffer.from(`${VERSION}.${id}`)).setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
  } catch (cause) {
    throw new MissingKeyError(
      `The job's secrets do not open with encryption key ${id}: they were changed after they were sealed. ` +
        "Requeue the job with a corrected input.",
      { cause },
    );
  }
}

/** True in production with no key, unless the config says that it wants none. */
export function lacksKey({ mustSeal, canSeal }: Keyring): boolean {
  return mustSeal && !canSeal;
}
