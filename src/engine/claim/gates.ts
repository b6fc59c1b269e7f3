import { allOf, sql } from "../../db/sql.js";
import { first, rows, run, type Work } from "../../db/work.js";
import { drillQueue } from "../../ops/drill/drill.js";
import { type GateState, GateTurn } from "./limits/grant.js";
import type { Gate } from "./limits/limiters.js";

/** SQLite has one writer, so the transaction is the turn. */
export function* openGates(gates: readonly Gate[], now: number): Work<GateTurn[]> {
  const turns: GateTurn[] = [];
  for (const gate of gates) {
    const stored = yield* first<GateState>(
      sql`select empty_at, mark_name, mark_standing, marked_at from jobwarden.gates where key = ${gate.key}`,
    );
    turns.push(new GateTurn(gate, stored, gate.cap === null ? [] : yield* countRunning(gate), now));
  }
  return turns;
}

function* countRunning({ name, queue }: Gate): Work<{ queue: string; count: number }[]> {
  const counted = allOf(
    name !== null && sql`name = ${name}`,
    queue !== null && sql`queue = ${queue}`,
    sql`queue <> ${drillQueue}`,
  );
  return yield* rows(sql`select queue, count(*) as count from jobwarden.running where ${counted} group by queue`);
}

export function* closeGates(turns: readonly GateTurn[]): Work<void> {
  for (const { gate, state, changed } of turns) {
    if (!changed) continue;
    yield* run(sql`
      insert or replace into jobwarden.gates (key, empty_at, mark_name, mark_standing, marked_at)
      values (${gate.key}, ${state.emptyAt}, ${state.markName}, ${state.markStanding}, ${state.markedAt})`);
  }
}
