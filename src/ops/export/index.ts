import { databaseTime } from "../../db/work.js";
import type { Feature } from "../../features/feature.js";
import type { AllSettings } from "../settings.js";
import { deploymentOf } from "./deployment.js";
import { isFirstSetup } from "./difference.js";
import { lastChangeBefore, publishDeployment, recordChange } from "./queries.js";
/** Records each start whose release or config differs from the last, so that an alert can say what has just changed. */
export const deployments: Feature<AllSettings> = {
  start(_db, settings) {
    if (!settings.configured) return {};
    const own = deploymentOf(settings, process.env);
    let recorded = { deployment: own, at: 0 };
    return {
      *onPublish({ id, starting }) {
        if (starting) recorded = { deployment: yield* recordChange(own), at: yield* databaseTime() };
        yield* publishDeployment(id, recorded.at, recorded.deployment);
      },
    };
  },
  *changeBefore(time, withinMs) {
    const change = yield* lastChangeBefore(time, withinMs);
    return change && !isFirstSetup(change.description) ? change : null;
  },
};
