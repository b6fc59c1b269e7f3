import { checkAnnouncements } from "./announcements.js";
import { checkEffects } from "./effects.js";
import { checkEndings } from "./endings.js";
import { checkFences } from "./fences.js";
import { groupBy } from "./group-by.js";
import { checkKeys } from "./keys.js";
import { checkTicks } from "./ticks.js";
import { checkWaits } from "./waits.js";

const checks = {
  endings: checkEndings,
  fences: checkFences,
  effects: checkEffects,
  ticks: checkTicks,
  waits: checkWaits,
  keys: checkKeys,
  announcements: checkAnnouncements,
};

/** Each check yields its violations. One that `mayHeal` is what unfinished work looks like too. */
export function check({ records, ...tables }) {
  const byKind = groupBy(records, ({ kind }) => kind);
  const recorded = (kind) => byKind.get(kind) ?? [];
  const evidence = { ...tables, recorded, jobsById: new Map(tables.jobs.map((job) => [job.id, job])) };
  const violations = Object.entries(checks).flatMap(([name, each]) =>
    [...each(evidence)].map((violation) => ({ check: name, ...violation })),
  );
  const sizes = (items, keyOf) => Object.fromEntries([...groupBy(items, keyOf)].map(([key, own]) => [key, own.length]));
  const seen = {
    jobs: sizes(tables.jobs, ({ state }) => state),
    attempts: sizes(tables.attempts, ({ outcome }) => outcome),
    records: sizes(records, ({ kind }) => kind),
    ticks: sizes(tables.ticks, ({ job, missed }) => (missed ? "missed" : job ? "run" : "skipped")),
    incidents: sizes(tables.incidents, ({ rule }) => rule),
  };
  return { violations, seen };
}
