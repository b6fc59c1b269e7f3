/*
 * The secrets in this process's environment. Node and libraries quote command lines, URLs and settings in their errors,
 * so `scrub` masks these values in every text. Each process reads its own, and so does an isolated child.
 */
import { SecretCopies } from "./copies.js";
import { secretsOfVariable } from "./secret-variables.js";

/** Reading the environment costs more than scrubbing a line, so a burst of texts shares one reading. */
const READING_LASTS_MS = 20;
/** A value stays secret after its variable has changed or gone. This bounds the memory for tokens that rotate. */
const MOST_KEPT = 1000;

const declared = new Set<string>();
const judged = new Map<string, string | undefined>();
const values = new Set<string>();
let copies = new SecretCopies([]);
let readAt = Number.NEGATIVE_INFINITY;

/** The variables that a job names under `env`, which are often credentials whatever they are called. */
export function declareVariables(names: readonly string[]): void {
  for (const name of names) {
    declared.add(name);
    judged.delete(name);
  }
}

export function processCopies(): SecretCopies {
  if (Math.abs(performance.now() - readAt) > READING_LASTS_MS) readProcessSecrets();
  return copies;
}

/** Reads the environment now. The search is built again only when there is a new secret. */
export function readProcessSecrets(): void {
  const before = values.size;
  for (const [name, value] of Object.entries(process.env)) {
    if (judged.get(name) === value) continue;
    judged.set(name, value);
    for (const secret of secretsOfVariable(name, value ?? "", declared.has(name))) values.add(secret);
  }
  if (values.size > before) {
    if (values.size > MOST_KEPT && before > 0) forgetOldest();
    copies = new SecretCopies([...values]);
  }
  readAt = performance.now();
}

function forgetOldest(): void {
  const present = [...judged].flatMap(([name, value]) => secretsOfVariable(name, value ?? "", declared.has(name)));
  for (const value of [...values].slice(0, -MOST_KEPT)) values.delete(value);
  for (const value of present) values.add(value);
}
