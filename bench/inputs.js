import { randomBytes } from "node:crypto";

export const BATCH_SIZE = 1_000;

/** The input of job number `n`. Its text is random, so that no store can compress it away. */
export function inputOf(n, bytes = 50) {
  const length = bytes - `{"n":${n},"text":""}`.length;
  const from = (n * 7919) % (noise.length - length);
  return { n, text: noise.slice(from, from + length) };
}

const noise = randomBytes(48 * 1024).toString("base64url");

export function inputsFrom(first, count, bytes) {
  return Array.from({ length: count }, (_, i) => inputOf(first + i, bytes));
}

export function typeNames(types) {
  return types === 1 ? ["bench"] : Array.from({ length: types }, (_, n) => `bench-${n}`);
}

/** Types take turns, ten jobs at a time. */
export function typeOf({ n }, types) {
  return Math.floor(n / 10) % types;
}

/** A size or a duration after `--scale`. */
export function scaled(amount, scale) {
  return Math.max(1, Math.round(amount * scale));
}
