import { expect, test } from "vitest";
import { didYouMean } from "../../src/base/options.js";

const known = ["concurrency", "queue", "queues", "maxAttempts", "name", "tx"];

test.each([
  ["concurency", "concurrency"],
  ["MAXATTEMPTS", "maxAttempts"],
  ["attempts", "maxAttempts"],
  ["qeues", "queues"],
  ["nmae", "name"],
])("%s suggests %s", (word, name) => {
  expect(didYouMean(word, known)).toBe(` Did you mean "${name}"?`);
});

test("a word that resembles nothing suggests nothing", () => {
  for (const word of ["banana", "id", ""]) expect(didYouMean(word, known)).toBe("");
  expect(didYouMean("queue", [])).toBe("");
});
