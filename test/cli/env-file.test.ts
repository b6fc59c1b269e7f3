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

function read(content: string | Buffer, warnings: string[] = []) {
  const path = join(tempDir(), ".env");
  writeFileSync(path, content);
  return Object.fromEntries(readEnvFile(path, (message) => warnings.push(message.slice(path.length))));
}

test.each<[string, string | Buffer]>([
  ["as UTF-8", text],
  ["with a byte-order mark and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
  ["as UTF-16", Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["as UTF-16 with the high byte first", Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ["with no-break spaces around its equals signs", text.replace("A=1", "A\u00a0=\u00a01")],
  ["by joining two files with byte-order marks", `\ufeff${text.replace("D=", "\ufeffD=")}`],
  ["with a comment in Latin-1", Buffer.from(`# Zoë\n${text}`, "latin1")],
])("a .env file saved %s gives the same variables", (_, content) => {
  expect(read(content)).toEqual(variables);
});

test("a value in Latin-1 is refused by its line and name", () => {
  expect(() => read(Buffer.from("A=1\nPASSWORD=Zoë", "latin1"))).toThrow(
    /line 2: The value of PASSWORD is not valid UTF-8/,
  );
});

test.each([
  ["NAME hunter2", "This line sets nothing"],
  ["set NAME=hunter2", "This line sets nothing"],
  ['$env:NAME = "hunter2"', "This line sets nothing"],
  ['NAME="hunter2', "no closing quote"],
  ["NAME=“hunter2”", "curly quotes"],
])("the line %s is refused if it is a setting of jobwarden's, and otherwise gets a warning", (line, cause) => {
  const file = (name: string) => `PEM="one\ntwo words\n"\n\n${line.replace("NAME", name)}\nLAST="1"\n`;
  const message = new RegExp(`^(?!.*hunter2).*, line 5: .*${cause}`);
  const warnings: string[] = [];

  expect(() => read(file("JOBWARDEN_KEY"))).toThrow(message);
  expect(read(file("OTHER"), warnings)).toMatchObject({ PEM: "one\ntwo words\n", LAST: "1" });
  expect(warnings).toEqual([expect.stringMatching(message)]);
});

test("a folder named .env sets nothing", () => {
  const path = join(tempDir(), ".env");
  mkdirSync(path);
  expect(readEnvFile(path).size).toBe(0);
});
