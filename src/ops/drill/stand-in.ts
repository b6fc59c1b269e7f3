import type { Dialect } from "../../db/sql.js";
import type { Work } from "../../db/work.js";
import type { Exchange } from "../../engine/claim/claim.js";
import { readLimitRules } from "../../engine/claim/limits/queries.js";
import { exchange as exchangeOnPostgres } from "../../engine/claim/postgres-claim.js";
import { exchange as exchangeOnSqlite } from "../../engine/claim/sqlite-claim.js";
import type { JobPolicy } from "../../engine/job/job-policy.js";
import { type NewWorker, registerWorker } from "../../engine/recover/workers.js";

/**
 * Claims a job as a worker that will never renew its lease. It goes in the transaction that adds the job, where no
 * real worker can get there first.
 */
export function* claimAsStandIn(dialect: Dialect, worker: NewWorker, policy: JobPolicy): Work<void> {
  const { name, queue, version, timeouts, priority: rank } = policy;
  const start = { runAt: 0, id: "0", afterKey: "" };
  const request: Omit<Exchange, "revision"> = {
    worker: worker.id,
    claim: 1,
    successes: [],
    spentClaims: [],
    lanes: [
      {
        name,
        rank,
        queue,
        version,
        timeouts,
        ...start,
        turn: 1,
        max: 1,
        standing: 0,
        insistence: 0,
        gates: [],
        perKey: null,
      },
    ],
    room: { own: new Map(), shared: 1 },
    gates: [],
  };
  const exchange = dialect === "postgres" ? exchangeOnPostgres : exchangeOnSqlite;
  yield* registerWorker(worker);
  for (let stale = true; stale; ) {
    const { revision } = yield* readLimitRules();
    ({ stale } = yield* exchange({ ...request, revision }));
  }
}
