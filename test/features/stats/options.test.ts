import { expect, test } from "vitest";
import { resolveRules, ruleValuesFor } from "../../../src/alerts/rule-options.js";

test("a job's threshold wins over its queue's, and that over the rule's", () => {
  const { "failure-rate": rule } = resolveRules({
    "failure-rate": { inARow: 5, queues: { mail: { share: 0.5, window: "10m" } }, jobs: { digest: { share: 0.8 } } },
  });
  expect(ruleValuesFor(rule, { name: "digest", queue: "mail" })).toEqual({
    enabled: true,
    share: 0.8,
    minFailures: 20,
    inARow: 5,
    window: 600_000,
  });
  expect(ruleValuesFor(rule, { name: "constructor", queue: "other" })).toMatchObject({ share: 0.2, window: 300_000 });
});

test.each([
  [
    { "failure-rate": { share: 20 } },
    "failure-rate.share must be a number above 0 and at most 1, such as 0.2, but it is 20.",
  ],
  [
    { "failure-rate": { jobs: { mail: { window: "2h" } } } },
    "jobs.mail.window must be from 1 min to 30 min, but it is 2 h.",
  ],
  [{ "duration-drift": { factr: 3 } }, 'there is no option "factr". Did you mean "factor"?'],
  [{ "database-pressure": { queues: {} } }, 'there is no option "queues".'],
  [{ "database-unreachable": false }, '"database-unreachable" is always on.'],
])("%j is refused", (rules, message) => {
  expect(() => resolveRules(rules)).toThrow(message);
});
