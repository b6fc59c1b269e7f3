import { newsWaits } from "./incidents.js";
import { anySendable, anyStranded } from "./outbox.js";
import { join, type Sql, sql } from "./sql.js";
import { only, type Work } from "./work.js";

export interface AlertWork {
  check: boolean;
  send: boolean;
  copy: boolean;
}

/** What there is to do, in one statement that writes nothing. It is all that alerting costs while nothing changes. */
export function* findAlertWork(
  signs: readonly Sql[],
  channels: readonly string[],
  strandedMs: number,
): Work<AlertWork> {
  const flag = (condition: Sql) => sql`case when ${condition} then 1 else 0 end`;
  const found = yield* only<{ toCheck: number; toSend: number; toCopy: number }>(sql`
    select ${flag(join([newsWaits, ...signs], " or "))} as to_check, ${flag(anySendable(channels))} as to_send,
      ${flag(anyStranded(channels, strandedMs))} as to_copy`);
  return { check: found.toCheck === 1, send: found.toSend === 1, copy: found.toCopy === 1 };
}
