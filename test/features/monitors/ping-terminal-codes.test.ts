import { expect, test } from "vitest";
import { readReport } from "../../../src/features/monitors/report.js";

const read = (text: string) => readReport({ exitStatus: null, step: null, error: text, body: text }, []);

test.each([
  ["colours", "\x1b[1;31mdisk\x1b[0m \x9b38:5:1mfull\x1b(B\x1b[m"],
  ["cursor moves", "\x1b[?25l\x1b7\x1b[2K\x1b[1Gdisk full\x1b8\x1b[2 q"],
  ["a title and a link", "\x1b]0;my backup\x07disk \x1b]8;;file:///var/log\x1b\\full\x1b]8;;\x1b\\"],
])("a ping loses the terminal's codes for %s, and keeps its words", (_kind, text) => {
  expect(read(text)).toMatchObject({ error: "disk full", body: "disk full" });
});

test("a ping with a long code that never ends keeps what follows it", () => {
  expect(read(`\x1b[${"#;".repeat(100_000)}\ndisk full`).body).toMatch(/\ndisk full$/);
});
