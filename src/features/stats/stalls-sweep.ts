import { DAY } from "../../base/duration.js";
import { byDialect, sql } from "../../db/sql.js";
import type { Sweep } from "../../engine/hooks.js";
import { deleteSome } from "../../engine/recover/prune.js";

/** For a row `t` of `key_stalls`: it is a day old, and no job is left that has waited in the stall. */
const isOver = sql`t.ended_at < jobwarden.now() - ${DAY} and coalesce((
  select c.created_at from jobwarden.jobs c where c.name = t.name and c.group_key >= t.key and c.group_key <= t.key
  order by c.group_key, c.id limit 1) > t.ended_at, true)`;

export const stallsSweep: Sweep = {
  due: sql`exists (select 1 from jobwarden.key_stalls t where ${isOver})`,
  *run(limit) {
    const key = byDialect({ postgres: sql`ctid`, sqlite: sql`rowid` });
    return (yield* deleteSome({ table: sql`jobwarden.key_stalls`, key, where: isOver }, limit)).length;
  },
};
