import { readAfter } from "../../base/ids.js";
import { optional, readOptions, readRecord } from "../../base/options.js";
import { counted, isoTime } from "../../base/phrases.js";
import { parseTime } from "../../base/time.js";
import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";
import type { JobView } from "../../engine/job/job-view.js";
import { enqueueOnDead, readHeldOnDead } from "../../engine/settle/on-dead-queries.js";
import { attributionOptions, readAttribution } from "../actions/attribution.js";
import {
  Change,
  type Context,
  diedAgain,
  explainMissing,
  idsOf,
  notSelected,
  readChangeMode,
} from "../actions/change.js";
import {
  type DeadSelection,
  deadLetterOptions,
  describeSelection,
  readDeadSelection,
  readLimit,
  requireDeadSelection,
} from "../actions/selection.js";
import type { DeadLetterGroup, JobChangeResult, SkippedJob } from "../api.js";
import { readJobViews } from "../inspect/job-views.js";
import {
  type CauseGroup,
  type Death,
  dismissDeadLetters,
  findDeaths,
  findLatestDeadLetters,
  groupDeadLetters,
  stillDead,
} from "./queries.js";

export const deadChangeOptions = [...deadLetterOptions, ...attributionOptions, "dryRun", "onProgress"] as const;

export async function listDeadLetters(db: Database, options: unknown): Promise<JobView[]> {
  const given = readOptions(options, "dead.list", [...deadLetterOptions, "after", "limit"]);
  const { filter } = readDeadSelection(given, "dead.list");
  const after = optional(given.after, (job) => {
    const { id = null, endedAt } = readRecord(job, "dead.list: after");
    return { id: String(readAfter(id, "dead.list")), endedAt: parseTime(endedAt, "dead.list: after.endedAt") };
  });
  const limit = readLimit(given.limit, "dead.list");
  return await db.read(function* () {
    return yield* readJobViews(yield* findLatestDeadLetters(filter, after, limit));
  });
}

export async function listDeadGroups(db: Database, selection: unknown): Promise<DeadLetterGroup[]> {
  const { filter } = readDeadSelection(readOptions(selection, "dead.groups", deadLetterOptions), "dead.groups");
  return (await db.read(() => groupDeadLetters(filter))).map(groupView);
}

function groupView(group: CauseGroup): DeadLetterGroup {
  const refs = group.samples.map((job) => job.refs).filter((each) => Object.keys(each).length > 0);
  return {
    name: group.name,
    cause: group.cause,
    class: group.errorClass,
    count: group.size,
    inDoubt: group.inDoubt,
    firstAt: isoTime(group.firstAt),
    lastAt: isoTime(group.lastAt),
    sampleMessage: group.message,
    sampleIds: idsOf(group.samples),
    sampleRefs: [...new Map(refs.map((each) => [JSON.stringify(each), each])).values()],
  };
}

/** A change works through the dead letters found at its start, so it never chases jobs that die while it runs. */
export function* selectDeaths({ filter, asked }: DeadSelection): Work<{ deaths: Death[]; skipped: SkippedJob[] }> {
  const deaths = yield* findDeaths(filter);
  return { deaths, skipped: yield* explainMissing(asked, idsOf(deaths), { states: ["dead"], otherwise: notSelected }) };
}

/** The dead letters of a batch that nobody has dealt with since they were selected, and why the others are left out. */
export function* takeDeadLetters(batch: readonly Death[], dryRun: boolean) {
  const letters = yield* stillDead(batch, { lock: !dryRun });
  const skipped = yield* explainMissing(idsOf(batch), idsOf(letters), { states: ["dead"], otherwise: diedAgain });
  return { letters, skipped };
}

export async function dismiss({ db, settings }: Context, options: unknown): Promise<JobChangeResult> {
  const call = "dead.dismiss";
  const given = readOptions(options, call, deadChangeOptions);
  const selection = requireDeadSelection(given, call);
  const mode = readChangeMode(given, call);
  const entry = {
    action: "dismiss",
    subject: describeSelection(selection.filter),
    detail: null,
    ...readAttribution(given, call),
  };

  const selected = await db.read(() => selectDeaths(selection));
  const change = new Change(db, entry, mode);
  change.skip(selected.skipped);
  let started = 0;
  await change.inBatches(
    selected.deaths,
    function* (batch) {
      const { letters, skipped } = yield* takeDeadLetters(batch, mode.dryRun);
      const held = yield* readHeldOnDead(idsOf(letters));
      if (!mode.dryRun) {
        yield* enqueueOnDead(held);
        yield* dismissDeadLetters(idsOf(letters), entry.reason, settings.hooks);
      }
      return { ids: idsOf(letters), skipped, held };
    },
    (done) => {
      started += done.held.length;
    },
  );
  if (started === 0) return change.result;
  return {
    ...change.result,
    warnings: [`The dismissal starts the onDead of ${counted(started, "job")} held for review.`],
  };
}
