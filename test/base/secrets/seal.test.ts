import { inspect } from "node:util";
import { expect, test } from "vitest";
import { UsageError } from "../../../src/base/errors.js";
import { generateKey, isSealed, MissingKeyError, parseKeys } from "../../../src/base/secrets/seal.js";

const oldKey = generateKey();
const newKey = generateKey();

test("sealed text opens again, hides its content and never repeats", () => {
  const keyring = parseKeys([oldKey]);
  const sealed = keyring.seal("hunter2 😀");
  expect(keyring.open(sealed)).toBe("hunter2 😀");
  expect(isSealed(sealed)).toBe(true);
  expect(Buffer.from(sealed.split(".")[2] ?? "", "base64url").includes("hunter2")).toBe(false);
  expect(keyring.seal("hunter2 😀")).not.toBe(sealed);
});

test("text sealed in the first format still opens", () => {
  const keyring = parseKeys([Buffer.alloc(32, 1).toString("base64")]);
  expect(keyring.open("jw1.76883f42a943.coYjwrIfpDSksBb9N2KkA8B9btKqciNzCR2Kke9OsEjB")).toBe("hello");
});

test("the first key seals and any key opens", () => {
  const rotated = parseKeys([newKey, oldKey]);
  expect(rotated.open(parseKeys([oldKey]).seal("a"))).toBe("a");
  expect(parseKeys([newKey]).open(rotated.seal("b"))).toBe("b");
});

test("without its key, the error says which key is missing and what to do", () => {
  const sealed = parseKeys([oldKey]).seal("a");
  for (const keyring of [parseKeys([]), parseKeys([newKey])]) {
    expect(() => keyring.open(sealed)).toThrow(MissingKeyError);
    expect(() => keyring.open(sealed)).toThrow(new RegExp(`key ${sealed.split(".")[1]}.*encryptionKeys`));
  }
});

test("changed or shortened text does not open", () => {
  const keyring = parseKeys([oldKey]);
  const sealed = keyring.seal("abcde");
  for (let index = 0; index < sealed.length; index++) {
    const changed = sealed.slice(0, index) + (sealed[index] === "a" ? "b" : "a") + sealed.slice(index + 1);
    expect(() => keyring.open(changed)).toThrow(MissingKeyError);
    expect(() => keyring.open(sealed.slice(0, index))).toThrow(MissingKeyError);
  }
});

test("unset variables are no keys, and a trailing newline does no harm", () => {
  expect(parseKeys([undefined, "", " "]).canSeal).toBe(false);
  expect(parseKeys([undefined, `${oldKey}\n`]).canSeal).toBe(true);
});

test.each(["hunter2", "ab".repeat(32), "!".repeat(44)])("the bad key %s is refused without being shown", (key) => {
  expect(() => parseKeys([oldKey, key])).toThrow(UsageError);
  expect(() => parseKeys([oldKey, key])).toThrow(new RegExp(`^(?!.*${key})Encryption key 2 `));
});

test("a logged keyring shows no key", () => {
  const keyring = parseKeys([oldKey]);
  expect(JSON.stringify(keyring)).toBe('{"canSeal":true,"mustSeal":false}');
  expect(inspect(keyring, { showHidden: true, depth: null })).not.toContain(oldKey);
});
