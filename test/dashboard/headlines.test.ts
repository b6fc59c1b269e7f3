import { expect, test } from "vitest";
import { headline } from "../../dashboard/text/incidents.js";

test.each([
  ["no-worker", "workers", "Jobs are waiting, and no worker runs them"],
  ["worker-lost", "workers", "A worker was lost"],
  ["database-pressure", "database", "The database is under pressure"],
  ["stuck", "report", "report is stuck"],
])("the headline of %s shows its subject only where that is a name", (rule, subject, text) => {
  expect(headline({ rule, subject })).toBe(text);
});
