import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_DURATION_MS, parseDuration } from "../../../src/base/duration.js";
import { checkConnections, sumConnections } from "../../../src/ops/doctor/connections.js";
import { checkDatabase, checkSchema, checkSqliteFile, proposeTimeouts } from "../../../src/ops/doctor/database.js";
import { writeDuration } from "../../../src/ops/export/written.js";

const server = { version: 16, encoding: "UTF8", readOnly: false, mayCreate: true, maxConnections: 97 };

function facts(changes = {}): never {
  const plan = { webConnections: null, workers: null, concurrency: null };
  return {
    fault: null,
    setup: null,
    stored: null,
    server: { ...server, otherConnections: 0 },
    plan,
    ...changes,
  } as never;
}

test("the connection sum shows its arithmetic and proposes caps of 30 to 50 %", () => {
  expect(sumConnections(facts({ plan: { webConnections: 40, workers: 3, concurrency: 20 } }))).toMatchObject({
    total: 115,
    proposal: { globalConcurrency: { low: 14, high: 33 }, concurrency: 11 },
    arithmetic: [
      "40 for the web and other clients (given)",
      "+ 60 for jobs: 3 workers (given) × 20 at once (given)",
      "+ 15 of jobwarden's own: 3 × 5 for each worker or watchdog",
      "= 115 of the 97 that max_connections allows, with workers taking 77 %",
    ],
  });
});

test("following the proposed cap always ends the finding", () => {
  const plans = fc.record({
    webConnections: fc.nat(120),
    workers: fc.integer({ min: 1, max: 12 }),
    concurrency: fc.integer({ min: 1, max: 100 }),
  });
  fc.assert(
    fc.property(plans, (plan) => {
      const { proposal } = sumConnections(facts({ plan }));
      if (!proposal) return checkConnections(facts({ plan })).length === 1;
      const setup = { globalConcurrency: proposal.globalConcurrency.high, queues: {}, jobs: {} };
      return checkConnections(facts({ plan, setup })).length === 0;
    }),
  );
});

test("a sum that is only seen warns, and never stops a deploy", () => {
  expect(checkConnections(facts({ server: { ...server, otherConnections: 96 } }))).toMatchObject([
    { severity: "warning" },
  ]);
});

test("proposed timeouts are 1.5 to 2 and 3 to 5 times the slowest normal run", () => {
  fc.assert(
    fc.property(fc.integer({ min: 5_000, max: 86_400_000 }), (slowest) => {
      const { softMs, hardMs, outliers } = proposeTimeouts([...Array(50).fill(slowest), slowest * 10]);
      const [soft, hard] = [softMs / slowest, hardMs / slowest];
      return outliers === 1 && soft >= 1.5 && soft <= 2 && hard >= 3 && hard <= 5;
    }),
  );
});

test("too few runs give no proposal, and very quick ones no hair-trigger", () => {
  expect(proposeTimeouts(Array(29).fill(60_000))).toBeNull();
  expect(proposeTimeouts(Array(30).fill(0))).toMatchObject({ softMs: 10_000, hardMs: 20_000 });
});

test("a network file system is an error, and a large write-ahead log a warning", () => {
  const file = {
    path: "/data/jobs.db",
    folderExists: true,
    writable: true,
    networkFileSystem: null,
    walBytes: 2 ** 26,
  };
  const severities = (changes) =>
    checkSqliteFile(facts({ file: { ...file, ...changes } })).map((each) => each.severity);
  expect(severities({})).toEqual([]);
  expect(severities({ networkFileSystem: "NFS" })).toEqual(["error"]);
  expect(severities({ writable: false })).toEqual(["error"]);
  expect(severities({ walBytes: 2 ** 30 })).toEqual(["warning"]);
});

test("a server on which no worker could start is an error", () => {
  for (const fault of [{ version: 13 }, { readOnly: true }, { encoding: "LATIN1" }]) {
    expect(checkDatabase(facts({ server: { ...server, ...fault } }))).toMatchObject([{ severity: "error" }]);
  }
  const locked = facts({ server: { ...server, mayCreate: false }, schema: { found: 0, needed: 1 } });
  expect(checkSchema(locked)).toMatchObject([{ severity: "error" }]);
});

test("a written duration reads back exactly", () => {
  expect([0, 500, 90_000, 5_400_000, 604_800_000].map(writeDuration)).toEqual(["0s", "500ms", "1m30s", "1h30m", "7d"]);
  fc.assert(
    fc.property(fc.integer({ min: 0, max: MAX_DURATION_MS }), (ms) => parseDuration(writeDuration(ms), "") === ms),
  );
});
