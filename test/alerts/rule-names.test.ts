import { expect, test } from "vitest";
import { resolveConfig } from "../../src/app/config.js";
import { defineJob } from "../../src/index.js";

const report = defineJob({ name: "report", queue: "heavy", run() {} });
const resolve = (rules, jobs = [report]) => resolveConfig({ jobs, alerts: { rules }, logger: false }, {});

test.each([
  [
    { slow: { jobs: { reprot: true } } },
    'alerts.rules.slow.jobs: the config has no job named "reprot". Did you mean "report"?',
  ],
  [
    { stuck: { queues: { mail: false } } },
    'alerts.rules.stuck.queues: the config has no queue named "mail". The queues are: heavy.',
  ],
])("the override %j is refused", (rules, message) => {
  expect(() => resolve(rules)).toThrow(message);
});

test("overrides for known names pass, and so do any in a config that lists no jobs", () => {
  const rules = { "breaker-open": { jobs: { report: false }, queues: { heavy: true } } };
  expect(() => resolve(rules)).not.toThrow();
  expect(() => resolve(rules, [])).not.toThrow();
});
