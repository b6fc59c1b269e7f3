import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readEnvFile } from "../../src/cli/project/env-file.js";
import { tempDir } from "../support/processes.js";

const text = `A=1
# B=hidden
a line that sets nothing
\texport C = "two words" # comment
D='x#y$HOME'
E=abc== # comment
F=
G="one
two\\nthree"
`;
const variables = { A: "1", C: "two words", D: "x#y$HOME", E: "abc==", F: "", G: "one\ntwo\nthree" };

function read(content: string | Buffer) {
  const path = join(tempDir(), ".env");
  writeFileSync(path, content);
  return Object.fromEntries(readEnvFile(path));
}

test.each<[string, string | Buffer]>([
  ["as UTF-8", text],
  ["with a byte-order mark and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["as UTF-16", Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["with a comment in Latin-1", Buffer.from(`# Zoë\n${text}`, "latin1")],
])("a .env file saved %s gives the same variables", (_, content) => {
  expect(read(content)).toEqual(variables);
});

test("a value in Latin-1 is refused by its name", () => {
  expect(() => read(Buffer.from("PASSWORD=Zoë", "latin1"))).toThrow(/The value of PASSWORD is not valid UTF-8/);
});

test("a folder named .env sets nothing", () => {
  const path = join(tempDir(), ".env");
  mkdirSync(path);
  expect(readEnvFile(path).size).toBe(0);
});
