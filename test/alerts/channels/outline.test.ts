import fc from "fast-check";
import { expect, test } from "vitest";
import { evenShare, outlineOf, plainText, shorten } from "../../../src/alerts/channels/outline.js";
import { alertOf, link } from "./alerts.js";

const textOf = (type, data = {}) => plainText(outlineOf(alertOf(type, data)));

test("an alert reads from what broke to what to do", () => {
  const data = { recentChange: "Release 4f2a9c1 went out 2 min before.", systemAction: "Did not retry." };
  expect(textOf("incident.opened", data)).toBe(`ALERT (production, incident 7) Failed jobs: send-mail

send-mail: 12 dead letters since 09:02 UTC. Top error: auth (HTTP 401).

Feature: Onboarding
Since: 2026-03-02 09:02 UTC
How many: 12 jobs failed and will not run again until someone acts
Affected: account=acme
Top error: auth (HTTP 401): The key has expired.
Failed step: Send e-mail
Last good step: Render
Job ids: 41
Recent change: Release 4f2a9c1 went out 2 min before.
Done so far: Did not retry.
Owner: Support
First action: Rotate the mail key, then requeue.
Details: ${link}
`);
});

test("a resolved alert drops the facts, and keeps an action only if one is left", () => {
  expect(textOf("incident.resolved", { firstAction: "Nothing to do." })).not.toMatch(
    /First action|Top error:.*expired/,
  );
  expect(textOf("incident.resolved", { firstAction: "Enqueue the rest." })).toContain(
    "First action: Enqueue the rest.",
  );
});

test("a drill says that nothing is broken", () => {
  expect(textOf("incident.opened", { drill: true })).toMatch(/^DRILL ALERT[\s\S]*Nothing is broken/);
});

test("a digest lists open incidents first and counts those that it leaves out", () => {
  const incidents = Array.from({ length: 20 }, (_, id) => ({
    id,
    summary: "Hm.",
    state: id < 19 ? "resolved" : "open",
  }));
  expect(textOf("digest", { incidents })).toMatch(
    /\n\nIncident 19: \(open\) Hm\.\n[\s\S]*Not shown: At least 5 more incidents/,
  );
});

test.each(["javascript:alert(1)", "no link", `https://example.test/${"x".repeat(2_000)}`])(
  "a link that is unsafe or would be cut is left out (%#)",
  (url) => expect(outlineOf(alertOf("incident.opened", { url })).link).toBeNull(),
);

test("a cut falls between graphemes and outside entities, and uses the room", () => {
  const pieces = ["a", "&", "👩‍👩‍👧", "🇩🇪", "e\u0301", "𝒳"];
  const escapeText = (text) => text.replaceAll("&", "&amp;");
  fc.assert(
    fc.property(
      fc.array(fc.constantFrom(...pieces), { maxLength: 60, size: "max" }),
      fc.integer({ min: 1, max: 120 }),
      (parts, max) => {
        const starts = parts.map((_, end) => `${escapeText(parts.slice(0, end).join(""))}…`);
        const best = [...starts, escapeText(parts.join(""))].findLast((text) => text.length <= max);
        expect(shorten(parts.join(""), max, escapeText)).toBe(best);
      },
    ),
    { numRuns: 1_000 },
  );
});

test("short texts leave their share of the room to long ones", () => {
  expect(evenShare([10, 5_000, 20, 900], 1_030)).toBe(500);
  expect(evenShare([10, 20], 1_000)).toBeGreaterThanOrEqual(20);
});
