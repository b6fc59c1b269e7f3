import { readText } from "../../base/options.js";
import { secretsRepeatedIn } from "../../base/secrets/repeats.js";
import type { Keyring } from "../../base/secrets/seal.js";
import { encode } from "../../base/values/codec.js";
import { ALREADY_CHECKED, type StoredValue, storeValue } from "../../base/values/stored-value.js";
import { sql } from "../../db/sql.js";
import { run, type Work } from "../../db/work.js";
import type { Refs } from "../job/new-job.js";

/** A checked event, ready to be stored. */
export interface NewEvent {
  key: string;
  value: StoredValue;
  refs: Refs | null;
}

/** What an emit gives. */
export interface Emitted {
  /** False when the key had an event already. That one stands. */
  created: boolean;
}

export function readEventKey(value: unknown, what: string): string {
  return readText(value, what, 512);
}

/** What the job that emits an event knows to be secret. */
interface KnownSecrets {
  secretPaths: readonly string[];
  secretValues: readonly string[];
}

/** It has an input's limits and the form of a step's result, as which each waiting job keeps it. */
export function prepareEvent(
  key: unknown,
  data: unknown,
  refs: Refs | null,
  keyring: Keyring,
  known?: KnownSecrets,
): NewEvent {
  const what = "The event";
  const checkedKey = readEventKey(key, "An event's key");
  const text = data === undefined ? "" : encode(data, what);
  // As a secret field they are masked wherever the data repeats them, and a waiter learns to scrub them.
  const repeats = secretsRepeatedIn(text, known?.secretValues ?? []);
  const paths = known?.secretPaths.map((path) => `result.${path}`) ?? [];
  const [kept, secretPaths] =
    repeats.length > 0 ? [{ result: data, repeats }, [...paths, "repeats"]] : [{ result: data }, paths];
  return { key: checkedKey, refs, value: storeValue(kept, { what, secretPaths, keyring }, ALREADY_CHECKED) };
}

export function noteTaken(key: string): Work<void> {
  return run(sql`update jobwarden.events set taken = 1 where key = ${key} and taken = 0`);
}
