import fc from "fast-check";
import { expect, it } from "vitest";
import { HINT, mayHoldSecret } from "../../../src/base/secrets/shapes.js";

it("the quick search for plain words lets through whatever the patterns match", () => {
  // The generator knows no lookahead, and what it then makes too much is filtered out.
  const source = HINT.source.replace(String.raw`(?!\d+[/?#])`, "").replace("(?![a-z])", "");
  const matches = fc.stringMatching(new RegExp(`^(?:${source})$`)).filter((text) => HINT.test(text));
  fc.assert(
    fc.property(matches, (text) => {
      expect([mayHoldSecret(text), mayHoldSecret(text.toUpperCase())]).toEqual([true, true]);
    }),
    { numRuns: 20_000 },
  );
});
