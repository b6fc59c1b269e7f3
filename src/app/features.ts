import { adaptive } from "../features/adaptive/index.js";
import { batches } from "../features/batches/index.js";
import { breaker } from "../features/breaker/index.js";
import type { Feature } from "../features/feature.js";
import { jobAlerts } from "../features/job-alerts/index.js";
import { monitors } from "../features/monitors/index.js";
import { schedules } from "../features/schedules/index.js";
import { stats } from "../features/stats/index.js";
import { drill } from "../ops/drill/index.js";
import { deployments } from "../ops/export/index.js";
import type { AllSettings } from "../ops/settings.js";

/** Every feature. Tasks and alert rules run in this order. */
export const features: readonly Feature<AllSettings>[] = [
  deployments,
  monitors,
  jobAlerts,
  schedules,
  breaker,
  batches,
  adaptive,
  drill,
  stats,
];
