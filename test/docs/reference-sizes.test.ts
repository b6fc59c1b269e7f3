import { getHeapStatistics } from "node:v8";
import { expect, onTestFinished, test } from "vitest";
import { CANARY_TIMEOUT_MS } from "../../src/admin/dead-letters/requeue.js";
import { DEFAULT_RESULT_TIMEOUT_MS } from "../../src/admin/follow/calls.js";
import { DAY, MAX_DURATION_MS, MINUTE, SECOND } from "../../src/base/duration.js";
import { INPUT_LIMITS } from "../../src/base/values/codec.js";
import { FILE_LIMIT, INPUT_TEXT_LIMIT } from "../../src/cli/input/json.js";
import { CALL_BYTES } from "../../src/engine/claim/groups.js";
import { SLOTS_PER_QUEUE } from "../../src/engine/claim/slots.js";
import { MAX_REFS } from "../../src/engine/enqueue/prepare-job.js";
import { MAX_ROW_MIB } from "../../src/engine/inbox/queries.js";
import { MOST_COLLECTED } from "../../src/engine/job/collect.js";
import { maxCauses, maxMessageChars, maxStackChars } from "../../src/engine/job/failure.js";
import { META_LIMITS } from "../../src/engine/job/meta.js";
import { MAX_MESSAGE } from "../../src/engine/run/job-log.js";
import { ROOM } from "../../src/engine/run/logs/kept-log.js";
import { DEFAULT_STOP_TIMEOUT_MS } from "../../src/engine/run/overdue.js";
import { MOST_FOLLOW_UPS } from "../../src/engine/run/steps/follow-ups.js";
import { MAX_STEPS, MAX_STEPS_ON_RECORD } from "../../src/engine/run/steps/steps.js";
import { MOST_OPEN_WRITES } from "../../src/engine/run/write-turns.js";
import { MAX_AWAITED_BYTES, MAX_CHILDREN, MAX_DEPTH } from "../../src/engine/wait/wait.js";
import { DEFAULT_CHUNK_SIZE, DEFAULT_STALL_TIMEOUT_MS } from "../../src/features/batches/plan.js";
import { MAX_BODY_CHARS } from "../../src/features/monitors/report.js";
import { DEFAULT_RECOVER_AFTER_MS } from "../../src/features/monitors/wrap/options.js";
import { table } from "../../src/http/api/router.js";
import { MAX_INPUTS } from "../../src/http/api/routes/jobs.js";
import { BODY_LIMITS } from "../../src/http/body.js";
import { createWarden, defineJob } from "../../src/index.js";
import { DEFAULT_MAX_RUNS } from "../../src/testing/test-warden.js";
import { rowsOf } from "./reference-page.js";

const MIB = 2 ** 20;
const numbersIn = (text: string) => (text.match(/\d[\d,]*/g) ?? []).map((digits) => Number(digits.replaceAll(",", "")));
const limits = Object.fromEntries(rowsOf("Sizes").map(([what, limit]) => [what, numbersIn(limit)]));
const bodyMib = (route) => table.find(({ name }) => name === route).maxBodyBytes / MIB;

/** By row, a call that takes a text. The row's last number is the longest that it takes. */
const takers = {
  "a name of a job, queue, step or ref": async (_, name) => defineJob({ name }),
  "`key`, `onceKey`, an event's key": (warden, key) => warden.enqueue("job", "input", { key }),
  "a key of `perKey` or `debounce`": (warden, key) => warden.enqueue("job", key),
  refs: (warden, account) => warden.enqueue("job", "input", { refs: { account } }),
};

test("every size in the reference is the code's", () => {
  const tried = Object.fromEntries(Object.keys(takers).map((what) => [what, [expect.any(Number)]]));
  const heaps = Math.max(1, Math.floor(getHeapStatistics().heap_size_limit / (256 * MIB)));

  expect(limits).toEqual({
    ...tried,
    "an input, or an event's data": [INPUT_LIMITS.bytes / MIB, INPUT_LIMITS.levels],
    "a job's result": [],
    "a step's result": [],
    "a checkpoint": [],
    "steps in one run": [MAX_STEPS],
    "steps of a job that waits, in all": [MAX_STEPS_ON_RECORD],
    "called jobs": [MAX_CHILDREN, MAX_DEPTH],
    "children's results, or events' data, in one job": [MAX_AWAITED_BYTES / MIB],
    "follow-ups of one job, since its last snooze": [MOST_FOLLOW_UPS / heaps, 256],
    "open calls of `ctx.enqueue` and `ctx.emit`": [MOST_OPEN_WRITES / heaps, 256],
    "one call of `runMany`": [MOST_COLLECTED, CALL_BYTES / MIB],
    refs: [MAX_REFS, expect.any(Number)],
    "a job's meta": [META_LIMITS.bytes / 1024, META_LIMITS.levels],
    "a duration": [Math.round(MAX_DURATION_MS / DAY / 365)],
    "an error": [maxMessageChars, maxStackChars, maxCauses],
    "an attempt's kept log": [ROOM, MAX_MESSAGE],
    "an API request": [bodyMib("POST /api/jobs")],
    "`POST /api/jobs/bulk`": [bodyMib("POST /api/jobs/bulk"), MAX_INPUTS],
    "the JSON of a request": [BODY_LIMITS.values, BODY_LIMITS.containers, BODY_LIMITS.fields],
    "the body of a ping": [MAX_BODY_CHARS],
    "an input from SQL, as written": [MAX_ROW_MIB],
    "an input in a file, as written": [INPUT_TEXT_LIMIT.bytes / MIB],
    "a file for `export`": [FILE_LIMIT.bytes / MIB],
  });
});

test.each(Object.entries(takers))("%s may be as long as the reference says, and no longer", async (what, take) => {
  const job = defineJob({ name: "job", perKey: { key: (input: string) => input }, run() {} });
  const warden = createWarden({ database: "sqlite::memory:", jobs: [job], logger: false });
  onTestFinished(() => warden.close());
  const longest = limits[what].at(-1);

  await take(warden, "a".repeat(longest));
  await expect(take(warden, "a".repeat(longest + 1))).rejects.toThrow(String(longest));
});

test.each([
  ["`startWorker`", [SLOTS_PER_QUEUE]],
  ["`worker.stop`", [DEFAULT_STOP_TIMEOUT_MS / SECOND]],
  ["`dead.requeue`", [CANARY_TIMEOUT_MS / MINUTE]],
  ["`enqueueBatch`", [DEFAULT_CHUNK_SIZE, DEFAULT_STALL_TIMEOUT_MS / MINUTE]],
  ["`result`", [DEFAULT_RESULT_TIMEOUT_MS / SECOND]],
  ["`monitors.wrap`", [DEFAULT_RECOVER_AFTER_MS / MINUTE]],
  ["`createTestWarden`", [DEFAULT_MAX_RUNS]],
])("the defaults of %s are the code's", (call, defaults) => {
  expect(numbersIn(rowsOf("Options of calls").find(([calls]) => calls === call)[1])).toEqual(defaults);
});
