import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { UsageError } from "../../src/base/errors.js";
import type { JsonValue } from "../../src/base/json.js";
import { decodeStream } from "../../src/cli/input/files.js";
import { parseJson, placeOf, readJobInputs, readJsonFile } from "../../src/cli/input/json.js";
import { tempDir } from "../support/processes.js";

const inputs = [
  { name: "Zoë 🦊", n: 1 },
  { name: "\ufeff\u2028", n: -2.5 },
];
const lines = inputs.map((input) => `${JSON.stringify(input)}\n`).join("");

async function* chunksOf(content: string | Buffer, size: number) {
  const bytes = Buffer.from(content);
  for (let start = 0; start < bytes.length; start += size) yield bytes.subarray(start, start + size);
}

async function read(chunks: AsyncIterable<Buffer>) {
  const found: JsonValue[] = [];
  const pieces = decodeStream(Readable.from(chunks), "jobs.txt");
  for await (const input of readJobInputs(pieces, "jobs.txt")) found.push(input);
  return { inputs: found.map((input) => input.value), places: found.map((input) => placeOf(input, "jobs.txt")) };
}

const parse = (content: string | Buffer, chunkSize = 65_536) => read(chunksOf(content, chunkSize));
const chunkSizes = [1, 2, 3, 5, 7, 65_536];
const utf16 = (text: string) => Buffer.from(text, "utf16le");
const utf32 = (text: string) => Buffer.from(Uint32Array.from([...text], (letter) => letter.codePointAt(0) ?? 0).buffer);

describe("a file of inputs", () => {
  test.each<[string, string | Buffer]>([
    ["JSON Lines", lines],
    ["no last line ending", lines.trim()],
    ["CRLF", lines.replaceAll("\n", "\r\n")],
    ["CRLF written in text mode", lines.replaceAll("\n", "\r\r\n")],
    ["CR alone", lines.replaceAll("\n", "\r")],
    ["blank lines and spaces", `\n \t\n${lines.replaceAll("\n", "  \n\n")}`],
    ["a byte-order mark", `\ufeff${lines}`],
    ["two files with byte-order marks joined", `\ufeff${lines.replace("\n", "\n\ufeff")}`],
    ["UTF-16LE", utf16(`\ufeff${lines}`)],
    ["UTF-16BE", utf16(`\ufeff${lines}`).swap16()],
    ["an array on one line", JSON.stringify(inputs)],
    ["an indented array", JSON.stringify(inputs, null, 2)],
    ["indented values as jq prints them", inputs.map((input) => JSON.stringify(input, null, 2)).join("\n")],
  ])("gives the same inputs with %s", async (_, content) => {
    const whole = await parse(content);

    expect(whole.inputs).toEqual(inputs);
    for (const size of chunkSizes) expect(await parse(content, size)).toEqual(whole);
  });

  test("whose lines are arrays has one input a line", async () => {
    expect((await parse("[1]\n[2, 3]\n")).inputs).toEqual([[1], [2, 3]]);
  });

  test("knows the line of each input", async () => {
    expect((await parse('\r\n{"a":1}\r\n\r\n{"a":2}')).places[1]).toBe("jobs.txt, line 4");
    expect((await parse(JSON.stringify([{ a: [1] }, { a: 2 }], null, 2))).places[1]).toBe("jobs.txt, line 7 (item 2)");
  });

  test.each<[string, string | Buffer, RegExp]>([
    ["a line that is cut short", '{"a":1}\n{"a":2\n{"a":3}\n', /line 2, column 7: The JSON ends too early/],
    ["a first line that is cut short", '{"a":\n{"a":2}\n{"a":3}\n', /line 1, column 6: The JSON ends too early/],
    ["an open string", '{"a":1}\n{"a":"b}\n{"a":3}', /line 2, column 9: .*no closing quote/],
    ["a trailing comma in an array", '[\n{"a":1},\n]', /line 2, column 8: JSON allows no comma/],
    ["a fault inside an indented value", '{\n  "a": 1,\n  b: 2\n}', /line 3, column 3: .*double quotes/],
    ["commas between lines", '{"a":1},\n{"a":2}', /line 1, column 8: .*no commas between/],
    ["single quotes", "{'a':1}", /line 1, column 2: .*straight double quotes/],
    ["a comment", '{"a":1}\n// next\n', /line 2, column 1: .*no comments/],
    ["a Markdown fence", "```json\n1\n```", /line 1, column 1: .*Markdown fence/],
    ["NaN", '{"a":NaN}', /line 1, column 6: .*bare words/],
    ["a leading zero", '{"zip":01234}', /leading zeros/],
    ["a Windows path", '{"a":"C:\\data"}', /column 10: JSON has no such escape/],
    ["a repeated field", '{"a":1,"\\u0061":2}', /column 8: This field is in its object twice/],
    ["CSV", "name,n\nZoe,1\n", /line 1, column 1: Not valid JSON.*CSV/],
    ["CSV with quotes", '"name";"n"\n', /line 1, column 7: .*CSV/],
    ["CSV with no titles", "1,Zoe\n", /line 1, column 2: .*CSV/],
    ["a fault after wide characters", '{"日本🦊":1,}', /line 1, column 10: JSON allows no comma/],
    ["UTF-16LE with no mark", utf16(lines), /line 1, column 2: .*no byte-order mark/],
    ["UTF-16BE with no mark", utf16(lines).swap16(), /line 1, column 1: .*no byte-order mark/],
    ["Latin-1", Buffer.from('"Zoe"\r\n"Zoë"\r\n"Zoe"', "latin1"), /line 2, column 4: .*not valid UTF-8/],
    ["UTF-32", utf32('\ufeff{"a":1}'), /line 1, column 1: .*Save the file as UTF-8/],
    ["half a character in UTF-16", utf16('\ufeff1\n"\ud83e"'), /line 2, column 2: .*Save the file as UTF-8/],
    ["an odd byte in UTF-16", utf16("\ufeff1\n22").subarray(0, -1), /line 2, column 2: .*Save the file as UTF-8/],
  ])("is refused with the place and the cause for %s", async (_, content, message) => {
    for (const size of chunkSizes) {
      await expect(parse(content, size)).rejects.toThrow(UsageError);
      await expect(parse(content, size)).rejects.toThrow(message);
    }
  });

  test("keeps a U+FFFD that is written as an escape, and a field named __proto__", async () => {
    const text = '{"__proto__":"\\ufffd"}';

    expect(JSON.stringify((await parse(text)).inputs)).toBe(JSON.stringify([JSON.parse(text)]));
  });

  test("is never quoted in a refusal", async () => {
    await expect(parse('{"password": hunter2hunter2}')).rejects.toThrow(/^(?!.*hunter2)/);
  });

  test("is refused when it nests deeper than the call stack", async () => {
    await expect(parse("[".repeat(200_000))).rejects.toThrow(/nested too deeply/);
  });

  test("is read or refused alike wherever its chunks end", async () => {
    const outcome = (text: string, size?: number) => parse(text, size).catch((error: UsageError) => error.message);
    const texts = fc.array(fc.json({ stringUnit: "binary" }), { minLength: 1 }).map((values) => values.join("\r\n"));
    const marks = fc.constantFrom(...'{}[],:"\\0e-. \n', "");
    await fc.assert(
      fc.asyncProperty(texts, fc.nat(), marks, fc.integer({ min: 1, max: 40 }), async (sound, at, mark, size) => {
        const text = sound.slice(0, at % sound.length) + mark + sound.slice(at % sound.length);
        expect(await outcome(text, size)).toEqual(await outcome(text));
      }),
      { numRuns: 500 },
    );
  });

  test.each([
    ["a line", '1\n{"a":"', /line 2, column 1: This input is larger than 1 MiB/],
    ["an item", '[1,\n {"a":"', /line 2, column 2: This input is larger than 1 MiB/],
  ])("is refused at %s that never ends", async (_, start, message) => {
    async function* endless() {
      yield Buffer.from(start);
      for (;;) yield Buffer.alloc(65_536, "x");
    }

    await expect(read(endless())).rejects.toThrow(message);
  });
});

describe("an array that is too large to be one input", () => {
  const items = `[\n${`"${"x".repeat(100_000)}",\n`.repeat(100)}`;

  test("gives its items with their lines", async () => {
    const { inputs, places } = await parse(`${items}7]\n`);

    expect([inputs.length, inputs.at(-1), places.at(-1)]).toEqual([101, 7, "jobs.txt, line 102 (item 101)"]);
  });

  test.each([
    ["]", /line 101, column 100003: JSON allows no comma/],
    ["\n", /line 101, column 100004: The JSON ends too early/],
    ["1\n", /line 102, column 2: The JSON ends too early/],
    ["1 2]", /line 102, column 3: Not valid JSON: expected "," or "]"/],
    ["{a:1}]", /line 102, column 2: .*double quotes/],
    ["1],", /line 102, column 3: There is more after/],
    ["1]\n[2]", /line 1, column 1: More follows this array/],
  ])("is refused with the place and the cause when it ends in %j", async (end, message) => {
    await expect(parse(items + end)).rejects.toThrow(message);
  });
});

describe("a number", () => {
  test.each([
    "9007199254740993",
    "1152921504606846976",
    "-12345678901234567890",
    "1e400",
    "1e-400",
    "0.12345678901234567891",
  ])("is refused when it would change: %s", async (number) => {
    await expect(parse(`1\n{"id": ${number}}`)).rejects.toThrow(/line 2, column 8: .*kept exactly/);
  });

  test.each([
    "9007199254740991",
    "1e21",
    "1.500000000000000000000",
    "0.10000000000000001",
    "0e999",
    '"9007199254740993"',
  ])("is read when it stays the same: %s", async (number) => {
    expect((await parse(number, 1)).inputs).toEqual([JSON.parse(number)]);
  });
});

describe("one input", () => {
  test("reads whatever JSON.stringify writes", () => {
    fc.assert(
      fc.property(fc.json({ stringUnit: "binary" }), (text) => {
        expect(parseJson(text, "The input")).toEqual(JSON.parse(text));
      }),
    );
  });

  test("that is damaged is read as JSON.parse reads it, or refused with a place", () => {
    fc.assert(
      fc.property(fc.json(), fc.nat(), fc.constantFrom(...'{}[],:"\\0e-. ', ""), (json, at, mark) => {
        const text = json.slice(0, at % json.length) + mark + json.slice((at % json.length) + 1);
        try {
          expect(parseJson(text, "The input")).toEqual(JSON.parse(text));
        } catch (error) {
          expect(error).toBeInstanceOf(UsageError);
        }
      }),
      { numRuns: 2000 },
    );
  });
});

describe("a file of one value, as export --check and --apply take it", () => {
  function readFile(content: string | Buffer) {
    const path = join(tempDir(), "my set-up.JSON");
    writeFileSync(path, content);
    return readJsonFile(path);
  }

  test("is read as PowerShell saves it", async () => {
    const saved = utf16(`\ufeff\r\n${JSON.stringify(inputs, null, 2).replaceAll("\n", "\r\n")}\r\n\r\n`);

    expect((await readFile(saved)).value).toEqual(inputs);
  });

  test.each<[string, string | Buffer, RegExp]>([
    ["a fault after blank lines", '\r\n\r\n  {"a": 1,}', /line 3, column 10: JSON allows no comma/],
    ["Latin-1", Buffer.from('{\n"a":\n"Zoë"}', "latin1"), /line 3, column 4: This is not valid UTF-8/],
    ["a number that would be rounded", '{\n"id": 9007199254740993}', /line 2, column 7: This number is too large/],
  ])("is refused with the line for %s", async (_, content, message) => {
    await expect(readFile(content)).rejects.toThrow(message);
  });
});
