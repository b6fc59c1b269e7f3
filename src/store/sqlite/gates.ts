import { drillQueue } from "../../core/drill.js";
import { type GateState, GateTurn } from "../../core/gate-turn.js";
import type { Gate } from "../../core/gates.js";
import { allOf, inTexts, sql } from "../sql.js";
import { first, only, run, type Work } from "../work.js";

/** SQLite has one writer, so the transaction is the turn. */
export function* openGates(gates: readonly Gate[], now: number): Work<GateTurn[]> {
  const turns: GateTurn[] = [];
  for (const gate of gates) {
    const stored = yield* first<GateState>(
      sql`select empty_at, mark_name, mark_standing, marked_at from jobwarden.gates where key = ${gate.key}`,
    );
    turns.push(new GateTurn(gate, stored, gate.cap === null ? 0 : yield* countRunning(gate), now));
  }
  return turns;
}

function* countRunning({ name, queue, exceptQueues }: Gate): Work<number> {
  const counted = allOf(
    name !== null && sql`name = ${name}`,
    queue !== null && sql`queue = ${queue}`,
    sql`not queue ${inTexts([drillQueue, ...exceptQueues])}`,
  );
  return (yield* only<{ count: number }>(sql`select count(*) as count from jobwarden.running where ${counted}`)).count;
}

export function* closeGates(turns: readonly GateTurn[]): Work<void> {
  for (const { gate, state, changed } of turns) {
    if (!changed) continue;
    yield* run(sql`
      insert or replace into jobwarden.gates (key, empty_at, mark_name, mark_standing, marked_at)
      values (${gate.key}, ${state.emptyAt}, ${state.markName}, ${state.markStanding}, ${state.markedAt})`);
  }
}
