import fc from "fast-check";

const awkwardText = fc.oneof(
  fc.string(),
  fc.string({ unit: fc.constantFrom("\0", "\ud83d", "\ude00", "\\", '"', "é") }),
  fc.constantFrom("$jw", "$$jw", "v", "date", "undefined", "__proto__", "constructor", "toJSON", "0"),
  fc.constantFrom("password", "apiKey", "login", "[redacted]", "https://bo:hunter2@example.com", "token=abc123"),
);

/** Values that the codec must accept, rich in the keys and strings that could confuse it or the masking. */
export const storableValues: fc.Arbitrary<unknown> = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(
      awkwardText,
      fc.constantFrom(null, undefined, true, -0),
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.bigInt(),
      fc.date({ noInvalidDate: true }),
      fc.uint8Array(),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    fc.array(tie("value"), { maxLength: 4 }),
    fc.dictionary(awkwardText, tie("value"), { maxKeys: 4, noNullPrototype: false }),
  ),
})).value;
