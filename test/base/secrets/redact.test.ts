import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { isSecretName } from "../../../src/base/secrets/names.js";
import { redactFields } from "../../../src/base/secrets/redact-fields.js";
import { scrub, scrubAndCut } from "../../../src/base/secrets/scrub.js";
import { REDACTED } from "../../../src/base/secrets/spans.js";
import { cut } from "../../../src/base/text.js";

// Put together here, so that no scanner takes this file for a leak.
const body = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r8";
const jwt = ['{"alg":"HS256"}', '{"sub":"1"}', body].map((part) => Buffer.from(part).toString("base64url")).join(".");
const pemLine = (edge: string) => `-----${edge} RSA PRIVATE KEY-----`;

describe("names", () => {
  test.each(
    `password PASSWORD pAsSwOrD passwd pass DB_PASS newPassword password2 password_confirmation secret clientSecret
     token accessToken refresh_token apiKey api_key x-api-key APIKEY authorization Proxy-Authorization cookie set-cookie
     privateKey AWS_SECRET_ACCESS_KEY credentials cardNumber card_number cvv user[password]`.split(/\s+/),
  )("%s is secret", (name) => {
    expect(isSecretName(name)).toBe(true);
  });

  test.each(
    `key idempotencyKey publicKey routingKey maxTokens tokenCount tokenType nextPageToken author passed bypass passenger secretary
     passwordChangedAt secretId cardId`.split(/\s+/),
  )("%s is not secret", (name) => {
    expect(isSecretName(name)).toBe(false);
  });
});

describe("scrubbing by shape", () => {
  test.each([
    ["sent Bearer abc.123-x.", "sent Bearer #."],
    [`sent Basic ${btoa("bo:hunter2")} twice`, "sent Basic # twice"],
    ["Authorization: Token abc def\nHost: x", "Authorization: #\nHost: x"],
    ["Cookie: a=1; sid=xyz\nHost: x", "Cookie: #\nHost: x"],
    ["postgres://app:hunter2@db.example.com:5432/app", "postgres://app:#@db.example.com:5432/app"],
    ["postgres://app:p@ss:w@db/app", "postgres://app:#@db/app"],
    ["postgres://app:a/b?c@db/app", "postgres://app:#@db/app"],
    ["redis://:hunter2@cache", "redis://:#@cache"],
    [`https://${body}@example.com/1`, "https://#@example.com/1"],
    ["GET /a?page=2&api_key=abc&x=1 failed", "GET /a?page=2&api_key=#&x=1 failed"],
    [`/a?X-Amz-Signature=abc&key=${body}`, "/a?X-Amz-Signature=#&key=#"],
    ["Server=db;Password=a;b,c!;Port=1", "Server=db;Password=#;Port=1"],
    ["Invalid API key: abc123", "Invalid API key: #"],
    ["login failed (password: swordfish)", "login failed (password: #)"],
    ['{"user":"bo","password":"a \\" b","n":1}', '{"user":"bo","password":"#","n":1}'],
    ['{"cvv":123,"n":1}', '{"cvv":#,"n":1}'],
    ['{"credentials":{"a":["}"],"b":"x"},"n":1}', '{"credentials":#,"n":1}'],
    [JSON.stringify('{"token":"a\\"b","n":1}'), JSON.stringify('{"token":"#","n":1}')],
    ["{ apiKey: 'a b', n: 1 }", "{ apiKey: '#', n: 1 }"],
    ['{"password":"cut off he', '{"password":"#'],
    [`got ${jwt}.`, "got #."],
    [`key ${pemLine("BEGIN")}\n${body}\n${pemLine("END")} is bad`, "key # is bad"],
    [`key ${pemLine("BEGIN")}\n${body}`, "key #"],
    [`https://hooks.slack.com/services/T1/B2/${body} gave 404`, "https://hooks.slack.com/services/# gave 404"],
    [`https://discord.com/api/webhooks/12/${body}`, "https://discord.com/api/webhooks/#"],
    ["550 <alice.b+x@example.com> unknown", "550 <a***@example.com> unknown"],
    ["/send?to=alice%40example.com", "/send?to=a***%40example.com"],
    ["Failed query: insert $1\nparams: a,\nb\n    at run", "Failed query: insert $1\nparams: #\n    at run"],
  ])("%j is masked, and stays so when scrubbed again", (text, masked) => {
    const expected = masked.replaceAll("#", REDACTED);
    expect(scrub(text)).toBe(expected);
    expect(scrub(expected)).toBe(expected);
  });

  test.each(["sk_live_", "sk-", "sk-ant-", "ghp_", "xoxb-", "whsec_", "SG.", "AIza", "AKIAABCDEFGHIJKLMNOP"])(
    "a key that begins with %s is masked",
    (prefix) => {
      expect(scrub(`Wrong key ${prefix}${body}, sorry`)).toBe(`Wrong key ${REDACTED}, sorry`);
    },
  );

  test.each([
    "Invalid token",
    "Invalid token: expired",
    'password authentication failed for user "app"',
    "password: Too small: expected string to have >=8 characters",
    "Bearer token is missing",
    "Basic authentication is not part of the basic plan",
    "POST https://example.com/oauth/token: 401",
    "maxTokens=100 key=welcome author: bo",
    "task-0123456789abcdef0123 on disk-0123456789abcdef0123",
    "at run (file:///app/node_modules/@scope/pkg/token.js:1:2)",
    "at run (/app/node_modules/.pnpm/@scope+pkg@1.2.3-rc.one_pg@8.1.0/index.js:1:2)",
    "GET http://localhost:4873/@scope/pkg and http://[::1]:80/@scope/logo@2x.png",
  ])("%j stays as it is", (text) => {
    expect(scrub(text)).toBe(text);
  });

  test("NUL and half an emoji are replaced, and whole emoji are kept", () => {
    expect(scrub("a\0b\ud83d 😀")).toBe("a\uFFFDb\uFFFD 😀");
  });

  // A quadratic pattern needs far longer for these than a test is given.
  test.each([
    ...'a a. a@ a@a. :// ://a: eyJ -eyJ sk- SG. token token= token=" token:[ token:[] \\ pass1 ?key= a:'.split(" "),
    ...[" ", "bearer ", "cookie: '", "token=a,", "\nparams: ", pemLine("BEGIN")],
  ])("a megabyte of %j is scrubbed to the end", (unit) => {
    const text = `Failed query: token ${unit.repeat(1_000_000 / unit.length)} hunter2!`;
    expect(scrub(text, ["hunter2!", `${unit.repeat(5000)}?`])).not.toContain("hunter2");
  });
});

describe("scrubbing by value", () => {
  const secret = 'c0rrect "horse"/é&';

  test.each([
    ["as it is", secret],
    ["URL-encoded", encodeURIComponent(secret)],
    ["form-encoded", new URLSearchParams({ v: secret }).toString().slice(2)],
    ["JSON-escaped", JSON.stringify(secret).slice(1, -1)],
    ["in base64", Buffer.from(secret).toString("base64")],
  ])("a secret value is masked %s", (_form, text) => {
    expect(scrub(`got ${text} back`, [secret])).toBe(`got ${REDACTED} back`);
  });

  test("a secret value is masked inside longer base64, at every alignment", () => {
    for (const user of ["a", "ab", "abc"]) {
      expect(scrub(Buffer.from(`${user}:${secret}`).toString("base64"), [secret])).toMatch(/^.{0,8}\[redacted].{0,4}$/);
    }
  });

  test("a short value is masked only as a whole word, and a tiny one not at all", () => {
    expect(scrub("the latest test is a 1", ["test", "a", "1", "", "    "])).toBe(`the latest ${REDACTED} is a 1`);
  });

  test("values that overlap leave nothing of either", () => {
    expect(scrub("<abcdefghijkl>", ["abcdefgh", "efghijkl"])).toBe(`<${REDACTED}>`);
  });

  test("no secret value survives, whatever surrounds it", () => {
    const secrets = fc.string({ minLength: 12, maxLength: 200, size: "max" }).filter((s) => s.trim().length > 10);
    fc.assert(
      fc.property(fc.string(), secrets, fc.string(), (a, value, b) => !scrub(a + value + b, [value]).includes(value)),
      { numRuns: 1000 },
    );
  });
});

describe("cutting", () => {
  test("a cut text fits its limit and keeps surrogate pairs whole", () => {
    expect(cut("abcdef", 6)).toBe("abcdef");
    expect(cut("abcdef", 4)).toBe("abc…");
    fc.assert(
      fc.property(fc.string({ unit: "binary" }), fc.nat(12), (text, max) => {
        expect(cut(text, max).length).toBeLessThanOrEqual(max);
        expect(cut(text, max)).not.toMatch(/\p{Surrogate}/u);
      }),
    );
  });

  test("no part of a secret shows, wherever the cut falls in a 10 MB text", () => {
    const text = `see postgres://app:ZZZZZZZZ@db and QQQQQQQQQ ${"x".repeat(10_000_000)}`;
    for (let max = 0; max < 60; max++) expect(scrubAndCut(text, max, ["QQQQQQQQQ"])).not.toMatch(/[ZQ]/);
    expect(scrubAndCut(text, 1000)).toHaveLength(1000);
  });

  test("a long mask does not pull a half-read secret into view", () => {
    for (let length = 32_820; length < 32_870; length++) {
      expect(scrubAndCut(`token=${"x".repeat(length)} postgres://app:ZZZZZZZZ@db ${body}`, 100)).not.toContain("Z");
    }
  });
});

describe("log fields", () => {
  test("fields are masked by name, shape and value, and headers are dropped", () => {
    const fields = {
      note: "tried swordfish and opensesame",
      request: { url: new URL("https://bo:hunter2@example.com/"), headers: { "x-custom": "abc" } },
      password: "swordfish",
      byName: new Map([["token", 1]]),
      gone: undefined,
    };
    expect(redactFields(fields, ["opensesame"])).toStrictEqual({
      note: `tried ${REDACTED} and ${REDACTED}`,
      request: { url: `https://bo:${REDACTED}@example.com/` },
      password: REDACTED,
      byName: { token: REDACTED },
    });
  });

  test("an error keeps its type, message, stack, cause and own fields", () => {
    const error = Object.assign(new TypeError("token=abc", { cause: new Error("inner") }), { code: "E1" });
    expect(redactFields(error)).toMatchObject({
      type: "TypeError",
      message: `token=${REDACTED}`,
      stack: expect.stringContaining("redact.test.ts"),
      cause: { message: "inner" },
      code: "E1",
    });
  });

  test("what cannot be read is marked and the rest is kept", () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    const value: Record<string, unknown> = { proxy, id: 1n, file: Buffer.alloc(3), tags: new Set([Number.NaN]) };
    value.self = value;
    Object.defineProperty(value, "getter", { enumerable: true, get: () => JSON.parse("") });
    expect(redactFields(value)).toStrictEqual({
      proxy: "[unreadable]",
      id: "1",
      file: "[3 bytes]",
      tags: ["NaN"],
      self: "[circular]",
      getter: "[unreadable]",
    });
  });

  test("huge and endless values give a bounded line", () => {
    const endless = (): object => ({ toJSON: () => new Array(100).fill(0).map(endless) });
    const wide = Object.fromEntries(Array.from({ length: 10_000 }, (_, index) => [index, "x".repeat(100_000)]));
    for (const value of [endless(), wide, new Array(2 ** 32 - 1)]) {
      expect(JSON.stringify(redactFields(value)).length).toBeLessThan(50_000);
    }
  });
});
