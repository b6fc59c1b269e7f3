import type { Reader } from "../base/options.js";
import { inboxTasks } from "../engine/inbox/move.js";
import { formerNameTasks } from "../engine/recover/former-names.js";
import { deliveryTask } from "../engine/wait/deliveries.js";
import { sweepTask } from "../engine/wait/sweep.js";
import { adaptive } from "../features/adaptive/index.js";
import { batches } from "../features/batches/index.js";
import { breaker } from "../features/breaker/index.js";
import { expiry } from "../features/expiry/index.js";
import type { Feature } from "../features/feature.js";
import { health } from "../features/health/index.js";
import { hiddenFailures } from "../features/hidden-failures/index.js";
import { jobAlerts } from "../features/job-alerts/index.js";
import { monitors } from "../features/monitors/index.js";
import { schedules } from "../features/schedules/index.js";
import { stats } from "../features/stats/index.js";
import { countSuccesses } from "../features/stats/queries.js";
import { clock } from "../ops/clock/index.js";
import { drill } from "../ops/drill/index.js";
import { deployments } from "../ops/export/index.js";
import { ownership } from "../ops/ownership/index.js";
import { pauses } from "../ops/pauses/index.js";
import type { AllSettings } from "../ops/settings.js";

const formerNames: Feature = { start: (db, settings) => ({ tasks: formerNameTasks(db, settings) }) };

const inbox: Feature = { start: (db, settings) => ({ tasks: inboxTasks(db, settings) }) };

const waits: Feature = { start: (db, settings) => ({ tasks: [deliveryTask(db), sweepTask(db, settings)] }) };

/** Every feature. Tasks and alert rules run in this order. */
const listed = [
  ownership,
  formerNames,
  inbox,
  expiry,
  waits,
  deployments,
  clock,
  monitors,
  jobAlerts,
  hiddenFailures(countSuccesses),
  schedules,
  pauses,
  breaker,
  batches,
  adaptive,
  drill,
  stats,
  health,
] as const;

export const features: readonly Feature<AllSettings>[] = listed;

type JobOptionOf<Listed> = Listed extends { jobOptions: infer Table } ? keyof Table : never;

/** The options of `defineJob` that the features bring. The type has their names, to check `JobOptions` against. */
export const featureJobOptions: Record<JobOptionOf<(typeof listed)[number]>, Reader<unknown>> = Object.assign(
  {},
  ...features.map((feature) => feature.jobOptions),
);
