import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { InvalidInputError } from "../../../src/base/errors.js";
import { scrub } from "../../../src/base/secrets/scrub.js";
import { generateKey, isSealed, MissingKeyError, parseKeys } from "../../../src/base/secrets/seal.js";
import { REDACTED } from "../../../src/base/secrets/spans.js";
import { encode, toDisplay } from "../../../src/base/values/codec.js";
import { openResult, showResult, storeResult } from "../../../src/base/values/stored-result.js";
import { loadValue, storeValue } from "../../../src/base/values/stored-value.js";
import { storableValues } from "./storable-values.js";

const keyring = parseKeys([generateKey()]);
const noKeys = parseKeys([]);

const store = (value: unknown, secretPaths: string[] = []) =>
  storeValue(value, { what: "The input", secretPaths, keyring });
const shown = (value: unknown, secretPaths: string[] = []) => toDisplay(store(value, secretPaths).text);

describe("inputs", () => {
  test("a value with no secret is stored as it is, e-mail addresses included", () => {
    const value = { to: "alice@example.com", passed: true, url: "https://example.com/?page=2" };
    expect(store(value)).toEqual({ text: JSON.stringify(value), secrets: null });
  });

  test("a secret name is masked at any depth, whatever its type", () => {
    expect(shown({ users: [{ id: 1, password: "x", cvv: 123 }], credentials: { a: [new Date(0)] } })).toEqual({
      users: [{ id: 1, password: REDACTED, cvv: REDACTED }],
      credentials: REDACTED,
    });
  });

  test.each([
    ["smtp.login", { smtp: { login: "#", host: "h" }, login: "l" }],
    ["smtp.login", { smtp: [[{ login: "#" }], { login: "#", host: "h" }] }],
    ["smtp.login", { "smtp.login": "#" }],
    ["smtp.*.login", { smtp: { eu: { login: "#", host: "h" }, login: "l" } }],
    ["smtp.*.login", { smtp: [{ login: "#", host: "h" }] }],
    ["codes.1", { codes: ["a", "#"] }],
    ["smtp.login", { smtp: null }],
  ])("the path %s masks each # in %j", (path, value) => {
    expect(store(value, [path]).text).toBe(JSON.stringify(value).replaceAll("#", REDACTED));
  });

  test("a boolean is never a secret", () => {
    const value = { hasPassword: false, pass: true, query: "token=false" };
    expect(store(value)).toEqual({ text: JSON.stringify(value), secrets: null });
  });

  test("otp and pin are secret as words of their own", () => {
    const secret = { otp: 1, pin: 1, cardPin: 1, OTP_CODE: 1 };
    expect(Object.values(shown(secret))).toEqual(Array(4).fill(REDACTED));
    expect(store({ spin: 1, pinned: 1, shipping: 1, hotpot: 1, SPIN: 1 }).secrets).toBeNull();
  });

  test("a keyring that must seal and has no key refuses a secret, and nothing else", () => {
    const options = { what: "The input", secretPaths: [], keyring: parseKeys([], { mustSeal: true }) };
    expect(() => storeValue({ password: "swordfish" }, options)).toThrow(/never stored unsealed/);
    expect(storeValue({ name: "acme" }, options).secrets).toBeNull();
  });

  test("only the secret part of a string is masked, and so is a copy of a secret field", () => {
    expect(shown({ note: "use swordfish", url: "postgres://app:hunter2@db/app", password: "swordfish" })).toEqual({
      note: `use ${REDACTED}`,
      url: `postgres://app:${REDACTED}@db/app`,
      password: REDACTED,
    });
  });

  test("a secret used as a key is masked and restored", () => {
    const value = { token: "0123456789abcdef", uses: { "0123456789abcdef": 1 }, seen: { "/a?token=xyz": true } };
    expect(store(value).text).not.toMatch(/0123|xyz/);
    expect(loadValue(store(value), keyring).value).toEqual(value);
  });

  test("the loaded secret values scrub an error that quotes them", () => {
    const value = {
      authorization: "Bearer t0ps3cret",
      smtp: { login: "mailer", host: "relay" },
      cardNumber: 4242424242,
    };
    const { secretValues } = loadValue(store(value, ["smtp.login"]), keyring);
    expect(scrub("relay refused mailer, t0ps3cret, 4242424242", secretValues)).toBe(
      `relay refused ${REDACTED}, ${REDACTED}, ${REDACTED}`,
    );
  });

  test("secrets are sealed with a key and plain without one, and plain ones load once there is a key", () => {
    const value = { password: "swordfish" };
    const sealed = store(value);
    expect(isSealed(sealed.secrets ?? "")).toBe(true);
    expect(JSON.stringify(sealed)).not.toContain("swordfish");
    expect(() => loadValue(sealed, noKeys)).toThrow(MissingKeyError);

    const plain = storeValue(value, { what: "The input", secretPaths: [], keyring: noKeys });
    expect(isSealed(plain.secrets ?? "")).toBe(false);
    expect(loadValue(plain, keyring).value).toEqual(value);
  });

  test("every value is restored exactly and is itself left unchanged", () => {
    fc.assert(
      fc.property(storableValues, fc.subarray(["login", "*.v", "0"]), (value, paths) => {
        const before = encode(value, "The input");
        deepStrictEqual(loadValue(store(value, paths), keyring).value, value);
        expect(encode(value, "The input")).toBe(before);
      }),
      { numRuns: 2000 },
    );
  });

  test("the quick test for secrets never changes what is masked", () => {
    const fragments = ["://", "a", "1", ":", "@", "/", '"', "\n", " ", "?", "=", "sig", "api", "_", "Key", "Bearer "];
    const texts = fc.string({ unit: fc.constantFrom(...fragments) });
    fc.assert(
      fc.property(texts, texts, (key, text) => store({ [key]: text }).text === store({ [key]: text }, ["none"]).text),
      { numRuns: 5000 },
    );
  });

  test("the limits apply to the value as given, not to its masks", () => {
    const many = Array.from({ length: 45_000 }, (_, index) => ({ token: `t-${index}` }));
    let deep: unknown = { password: "x" };
    for (let level = 1; level < 64; level++) deep = [deep];
    for (const value of [many, deep]) deepStrictEqual(loadValue(store(value), keyring).value, value);
    expect(() => store({ password: new Map() })).toThrow(InvalidInputError);
  });
});

describe("results", () => {
  const vault = { keyring, secretPaths: ["smtp.login"], secretValues: ["swordfish"] };
  const result = (value: unknown) => storeResult(value, vault) ?? "";
  const opened = (value: unknown) => openResult(result(value), keyring);

  test("no result is null, and an ordinary one is exact", () => {
    expect(storeResult(undefined, vault)).toBeNull();
    const value = { at: new Date(0), id: 1n, to: "alice@example.com", text: "\0\n", ratios: [Number.NaN, -1 / 0] };
    expect(opened(value)).toEqual({ result: value, note: null });
  });

  test("secrets are shown masked by name, path and value, whether or not the result can be stored exactly", () => {
    const value = { token: "abc", smtp: { login: "mailer" }, note: "swordfish for mailer" };
    const masked = { token: REDACTED, smtp: { login: REDACTED }, note: `${REDACTED} for ${REDACTED}` };
    expect(showResult(result(value)).result).toEqual(masked);
    expect(showResult(result({ ...value, tags: new Set(["a"]) })).result).toEqual({ ...masked, tags: ["a"] });
    expect(result(value)).not.toMatch(/swordfish|mailer/);
    expect(opened(value).result).toEqual(value);
    expect(openResult(result(value), noKeys)).toEqual({ result: masked, note: expect.stringMatching(/is masked/) });
  });

  test("every value that can be stored comes back exactly", () => {
    fc.assert(
      fc.property(storableValues, (value) => deepStrictEqual(opened([value]).result, [value])),
      { numRuns: 500 },
    );
  });

  test("instances give their data at full length, and the note names the first", () => {
    class Row {
      constructor(readonly id: number) {}
    }
    const rows = Array.from({ length: 500 }, (_, id) => new Row(id));
    const csv = "a,b\n".repeat(5000);
    expect(opened({ rows, csv, url: new URL("http://127.0.0.1/x") })).toStrictEqual({
      result: { rows: rows.map(({ id }) => ({ id })), csv, url: "http://127.0.0.1/x" },
      note: expect.stringMatching(/not stored exactly: field rows\[0\] is an instance of Row/),
    });
  });

  test("a circular client object is described without its headers", () => {
    const response = { status: 200, request: { _header: "X-Custom: abc", headers: { a: "abc" }, response: {} } };
    response.request.response = response;
    expect(opened(response)).toEqual({
      result: { status: 200, request: { response: "[circular]" } },
      note: expect.stringMatching(/shortened description/),
    });
  });

  test("an oversized result is shortened, and the note says so", () => {
    expect(opened({ rows: 3, csv: "x".repeat(5_000_000) })).toEqual({
      result: { rows: 3, csv: `${"x".repeat(3999)}…` },
      note: expect.stringMatching(/larger than 1 MiB/),
    });
  });

  test("any value at all gives text that can be shown", () => {
    const anything = fc.anything({ withBoxedValues: true, withMap: true, withSet: true, withSparseArray: true });
    fc.assert(
      fc.property(anything, (value) => {
        showResult(result([value]));
      }),
      { numRuns: 500 },
    );
  });
});
