import type { Fence } from "../core/claim.js";
import { sql } from "./sql.js";
import { rows, type Work } from "./work.js";

// The view `running` finds running jobs without reading the waiting ones.

/** Attempts whose worker was declared lost, stopped without handing them back, or is no longer on record. */
export function* orphanedAttempts(limit: number): Work<Fence[]> {
  return yield* rows(sql`
    select cast(r.id as text) as id, r.worker, r.claim from jobwarden.running r
    where not exists (select 1 from jobwarden.workers w where w.id = r.worker and w.state = 'live') limit ${limit}`);
}
