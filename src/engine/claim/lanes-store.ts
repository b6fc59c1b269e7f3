import { sql } from "../../db/sql.js";

/** True for a row `c` of `jobs` that neither runs nor waits for the job before it with the same key. */
export const isFreeToStart = sql`(c.worker is null
  and (c.after_id is null or (select 1 from jobwarden.jobs p where p.id = c.after_id) is null))`;

// With `perKey`, a claim first takes what it may from the front of the lane, in order. If saturated keys fill the front,
// it hops from key to key instead, so however many jobs a saturated key has, they cost it one step.

/** How many jobs the front holds beyond twice those wanted; and in all while a search of the keys is under way. */
export const FRONT_MARGIN = 8;
export const KEYS_AT_ONCE = 500;
