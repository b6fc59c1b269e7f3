import { sql } from "../../db/sql.js";
import { run } from "../../db/work.js";
import { ERASED } from "../../engine/job/refs.js";
import type { ErasureHooks } from "../erasure.js";
import { removeSchedule } from "./api.js";
import { isDeclared } from "./publish.js";
import { schedulesWithRefs } from "./queries.js";

export const scheduleErasure: ErasureHooks = {
  // Only a schedule that was set at run time can be removed. A config would bring its own back.
  *begin({ db, refs, author, dryRun }) {
    const warnings: string[] = [];
    for (const { name, source } of yield* schedulesWithRefs(refs)) {
      const subject = `The schedule "${name}"`;
      if (source === "config" || (yield* isDeclared(name))) {
        warnings.push(`${subject} holds these refs and its input. Take it out of the config, and erase again.`);
        continue;
      }
      if (!dryRun) yield* removeSchedule({ db }, name, author);
      warnings.push(`${subject} has these refs, so it ${dryRun ? "would be" : "was"} removed.`);
    }
    return warnings;
  },

  // One that has left the config keeps its row. A config that brings it back brings its input too.
  *finish(refs) {
    const retired = sql`retired_at is not null`;
    for (const { name } of yield* schedulesWithRefs(refs, retired)) {
      yield* run(sql`
        update jobwarden.schedules set input = ${JSON.stringify(ERASED)}, refs = null, group_key = null
        where name = ${name} and ${retired}`);
    }
  },
};
