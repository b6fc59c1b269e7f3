import { attributionOptions, readAttribution } from "../../admin/actions/attribution.js";
import { readLimit } from "../../admin/actions/selection.js";
import { UsageError } from "../../base/errors.js";
import { readAfter } from "../../base/ids.js";
import { optional, readFlag, readOptions, readText } from "../../base/options.js";
import { isoTime } from "../../base/phrases.js";
import { parseWhen, timeOf } from "../../base/time.js";
import type { Database } from "../../db/store.js";
import { doctor } from "../doctor/doctor.js";
import type { AllSettings } from "../settings.js";
import type { SetupCalls } from "./api.js";
import { differences, withoutEchoes } from "./difference.js";
import { readEffectiveSetup } from "./effective-setup.js";
import { readExport, type SetupExport, writeExport, writeRuntime } from "./export-file.js";
import { listSetupChanges } from "./queries.js";
import { restore, type Steering } from "./restore.js";
import { writeSetup } from "./written.js";

export function createSetupCalls(db: Database, settings: AllSettings, calls: Steering): SetupCalls {
  async function exportSetup(): Promise<SetupExport> {
    const { setup, runtime } = await readEffectiveSetup(db, settings);
    if (setup) return writeExport(setup, runtime);
    throw new UsageError(
      `There is no config here, and no worker has published one to ${db.location}. Give the config, or check the database.`,
    );
  }

  return {
    doctor: (options) => doctor(db, settings, options),
    setup: {
      export: exportSetup,

      async check(exported, options) {
        const file = read(exported, readOptions(options, "setup.check", ["source"]).source);
        const { format, ...now } = await exportSetup();
        const found = withoutEchoes(differences({ ...file.configured, runtime: writeRuntime(file.runtime) }, now));
        return { same: found.length === 0, differences: found };
      },

      async apply(exported, options) {
        const given = readOptions(options, "setup.apply", ["dryRun", "source", ...attributionOptions]);
        const dryRun = readFlag(given.dryRun, "setup.apply: dryRun");
        const { actor, reason } = readAttribution(given, "setup.apply");
        const attribution = { by: actor, reason: reason ?? "Restored from an export." };
        const file = read(exported, given.source);
        const current = await readEffectiveSetup(db, settings);
        const items = await restore({ calls, db, settings, current, wanted: file.runtime, attribution, dryRun });
        return {
          dryRun,
          complete: items.every(({ outcome }) => outcome !== "not-restored"),
          items,
          configDifferences: current.setup
            ? withoutEchoes(differences(file.configured, writeSetup(current.setup)))
            : [],
        };
      },

      async changes(options) {
        const given = readOptions(options, "setup.changes", ["since", "until", "after", "limit"]);
        const filter = {
          since: optional(given.since, (time) => timeOf(parseWhen(time, "setup.changes: since", "back"), Date.now())),
          until: optional(given.until, (time) => timeOf(parseWhen(time, "setup.changes: until", "back"), Date.now())),
          after: readAfter(given.after, "setup.changes"),
          limit: readLimit(given.limit, "setup.changes"),
        };
        const changes = await db.read(() => listSetupChanges(filter));
        return changes.map((change) => ({ ...change, at: isoTime(change.at) }));
      },
    },
  };
}

function read(exported: unknown, source: unknown): ReturnType<typeof readExport> {
  return readExport(exported, readText(source ?? "The export", "source", 4096));
}
