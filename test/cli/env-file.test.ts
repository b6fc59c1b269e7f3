import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readEnvFile } from "../../src/cli/input/files.js";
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
  ["as UTF-16 with the high byte first", Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ["with no-break spaces around its equals signs", text.replace("A=1", "A\u00a0=\u00a01")],
  ["by joining two files with byte-order marks", `\ufeff${text.replace("D=", "\ufeffD=")}`],
])("a .env file saved %s gives the same variables", (_, content) => {
  expect(read(content)).toEqual(variables);
});

test.each<[string, Buffer, RegExp]>([
  ["Latin-1", Buffer.from("A=1\r\nPASSWORD=hunter2ë", "latin1"), /line 2: This is not valid UTF-8/],
  ["UTF-16 with no byte-order mark", Buffer.from("PASSWORD=hunter2", "utf16le"), /line 1: .*no byte-order mark/],
])("a .env file saved as %s is refused with the line and the cause, and is not quoted", (_, content, message) => {
  expect(() => read(content)).toThrow(message);
  expect(() => read(content)).toThrow(/^(?!.*hunter2)/);
});

test("a folder named .env sets nothing", () => {
  const path = join(tempDir(), ".env");
  mkdirSync(path);
  expect(readEnvFile(path).size).toBe(0);
});

test("a line for one of our variables that sets nothing is refused, and is not quoted", () => {
  expect(() => read("A=1\nJOBWARDEN_DATABASE_URL postgres://app:hunter2@db")).toThrow(
    /^(?!.*hunter2).*line 2: This line/,
  );
});
