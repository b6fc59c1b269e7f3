/*
 * The SQL function `enqueue` only adds a row to the inbox, since a job's schema, refs and key for sealing are in the
 * application's code. So it locks nothing that a worker needs. A process that has the job's handler prepares each row as an
 * enqueue would, and then stores the job and deletes the row in one transaction.
 */

import { lacksKey } from "../../base/secrets/seal.js";
import { isLockConflict } from "../../db/postgres/faults.js";
import { sql, tableOf } from "../../db/sql.js";
import type { Database } from "../../db/store.js";
import { run, type Work } from "../../db/work.js";
import { configuredAdmission, limitJobs, publishedAdmission } from "../enqueue/backpressure/limits.js";
import type { QueueAdmission } from "../enqueue/backpressure/options.js";
import { addCalls, addJobs } from "../enqueue/queries.js";
import type { JobDefinition } from "../job/job-definition.js";
import type { NewJob } from "../job/new-job.js";
import { namesOfJob } from "../recover/service.js";
import type { Settings } from "../settings.js";
import { applyEndings } from "../settle/queries.js";
import type { Task } from "../task.js";
import { type Arrival, prepareRow } from "./prepare-row.js";
import { anyInInboxFor, deleteFromInbox, lockInbox, readInbox, readInboxNames } from "./queries.js";

export const MOVE_INBOX = "take the jobs that were enqueued from SQL";

/** Before rows are tried again whose queue is full, or whose key an open transaction holds. */
const HELD_UP_MS = 250;

interface Letter {
  job: NewJob;
  deadReason: "invalid" | "dropped";
  note: string;
}

export function inboxTasks(db: Database, settings: Settings): Task[] {
  const handled = [...settings.jobs.values()].filter((job) => job.run);
  if (db.dialect !== "postgres" || handled.length === 0 || lacksKey(settings.keyring)) return [];
  const byName = new Map(handled.flatMap((job) => namesOfJob(job.policy).map((name) => [name, job] as const)));

  /** A page of each name, so that no type holds up another, not even by failing. */
  async function runOnce(): Promise<number> {
    let waitMs = Number.POSITIVE_INFINITY;
    const failures: unknown[] = [];
    for (const name of await db.read(readInboxNames, { alone: "inbox names" })) {
      const job = byName.get(name);
      if (!job) continue;
      try {
        waitMs = Math.min(waitMs, await movePage(db, settings, job, name));
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
    return waitMs;
  }

  return [{ stage: "feed", name: MOVE_INBOX, precondition: anyInInboxFor([...byName.keys()]), runOnce }];
}

/** Resolves to the wait before the next page. */
async function movePage(db: Database, settings: Settings, job: JobDefinition, name: string): Promise<number> {
  const arrivals: Arrival[] = [];
  for (const row of await db.read(() => readInbox(name))) arrivals.push(await prepareRow(job, row, settings.keyring));
  if (arrivals.length === 0) return Number.POSITIVE_INFINITY;
  const { queue } = job.policy;
  const admission = configuredAdmission(settings, queue) ?? (await publishedAdmission(db, queue));
  const send = (some: Arrival[]) =>
    db.write(() => admit(some, admission)).catch((error) => (isLockConflict(error) ? "locked" : Promise.reject(error)));

  const outcome = await send(arrivals);
  if (outcome === "moved") return 0;
  if (outcome === "locked" && !admission) await passHeldKeys(arrivals, send);
  return HELD_UP_MS;
}

/** Moves rows one by one, past the keys that an open transaction holds. Rows that share a key keep their order. */
async function passHeldKeys(arrivals: readonly Arrival[], send: (some: Arrival[]) => Promise<string>): Promise<void> {
  const held = new Set<string>();
  for (const arrival of arrivals) {
    const { key, groupKey } = arrival.job;
    const keys = [key !== null && `key ${key}`, groupKey !== null && `group ${groupKey}`].filter(
      (each) => each !== false,
    );
    if (!keys.some((each) => held.has(each)) && (await send([arrival])) !== "locked") continue;
    // Only another worker can hold up a row with no key, and that one is moving the page.
    if (keys.length === 0) return;
    for (const each of keys) held.add(each);
  }
}

/** Under `whenFull: "wait"` a row that does not fit stays in the inbox. Any other refusal makes it a dead letter. */
function* admit(arrivals: readonly Arrival[], admission: QueueAdmission | null): Work<"moved" | "full"> {
  yield* run(sql`select set_config('lock_timeout', '20', true)`);
  const locked = yield* lockInbox(arrivals.map(({ rowId }) => rowId));
  const own = arrivals.filter(({ rowId }) => locked.has(rowId));
  const sound = own.filter(({ fault }) => fault === null);
  const { refusals } = yield* addCalls(
    "postgres",
    sound.map(({ job }) => limitJobs([job], admission)),
  );
  const refused = new Map(sound.map(({ rowId }, index) => [rowId, refusals[index]]));
  const leaving = own.filter(({ rowId }) => !refused.get(rowId) || admission?.whenFull !== "wait");
  yield* addDeadLetters(
    leaving.flatMap(({ rowId, job, fault }): Letter | [] => {
      if (fault !== null) return { job, deadReason: "invalid", note: fault };
      const refusal = refused.get(rowId);
      return refusal ? { job, deadReason: "dropped", note: refusal.message } : [];
    }),
  );
  yield* deleteFromInbox(leaving.map(({ rowId }) => rowId));
  return leaving.length === own.length ? "moved" : "full";
}

/** They pass through `jobs` like every dead letter, and without their keys, which a waiting job may hold. */
function* addDeadLetters(letters: readonly Letter[]): Work<void> {
  if (letters.length === 0) return;
  const added = yield* addJobs(
    "postgres",
    letters.map(({ job }) => ({ ...job, key: null, replace: false })),
  );
  const dead = letters.map((letter, index) => ({ ...letter, id: added[index]?.id as string }));
  yield* applyEndings(
    dead.map(({ id, deadReason, note }) => ({
      id,
      abandoned: false,
      attempt: null,
      next: { state: "dead", deadReason, note },
    })),
  );
  const keys = tableOf(dead, { id: ["bigint", ({ id }) => id], key: ["text", ({ job }) => job.key] });
  // `journaled` keeps a full queue from dropping it after a requeue.
  yield* run(sql`update jobwarden.finished f set key = k.key, journaled = 1 from ${keys} k where f.id = k.id`);
}
