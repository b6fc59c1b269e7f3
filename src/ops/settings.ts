import type { AlertingSettings } from "../alerts/settings.js";
import type { AdaptiveSettings } from "../features/adaptive/api.js";
import type { MonitorSettings } from "../features/monitors/options.js";
import type { ScheduleSettings } from "../features/schedules/options.js";
import type { SleepSettings } from "./sleep/options.js";

/** A whole config after checking: the engine's part and that of each feature. */
export type AllSettings = AlertingSettings & ScheduleSettings & MonitorSettings & AdaptiveSettings & SleepSettings;
