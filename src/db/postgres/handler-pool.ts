import type pg from "pg";
import { messageOf } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { within } from "../../base/promises.js";
import { scrub } from "../../base/secrets/scrub.js";
import { DEFAULT_SCHEMA, tagOf } from "../schema-name.js";
import { type Sql, sql } from "../sql.js";
import { CALL_TIMEOUT_MS, type HandlerTransaction, TransactionEndedError } from "../store.js";
import type { Target } from "../target.js";
import { drive } from "../work.js";
import { newPool } from "./client.js";
import { clientOptions, destroy, execute, IDLE_IN_TRANSACTION_MS } from "./connections.js";
import { ConnectionLostError, endsSession } from "./faults.js";
import { keepOpen } from "./keep-open.js";
import { answerWithin } from "./statements.js";

const POOL_SIZE = 10;

/** Connections for `ctx.transaction`: the application's pool if it gave one. Ours stay free for leases and outcomes. */
export function poolForHandlers(target: Extract<Target, { dialect: "postgres" }>, logger: Logger) {
  const noteError = (error: Error) => logger.debug({}, `A handler's connection closed: ${scrub(messageOf(error))}`);
  /** Our own pool's clients, and those of the application's that a handler holds. */
  const clients = new Set<pg.ClientBase>();
  let own: Promise<pg.Pool> | undefined;

  async function transact<T>({ evictEarlier, signal, body, record, ...named }: HandlerTransaction<T>): Promise<T> {
    // Another schema has jobs with the same ids.
    const label = named.label.replace(DEFAULT_SCHEMA, tagOf(target.schema));
    const client = await (await openPool()).connect();
    // Closing the socket rolls back even a handler that ignores its signal.
    const abort = () => destroy(client);
    const lost = (reason: unknown) => new ConnectionLostError(target.location, reason, false);
    const answerOf = <Answer>(query: Promise<Answer>) =>
      answerWithin(CALL_TIMEOUT_MS, query, lost).catch((error: unknown) => {
        throw endsSession(error) ? lost(error) : error;
      });
    const send = (statement: Sql) => answerOf(execute(client, statement, target.schema));
    let clean = false;
    const borrowed = target.pool !== undefined;
    if (borrowed) clients.add(client);
    client.on("error", noteError);
    signal.addEventListener("abort", abort);
    const open = keepOpen(client);
    try {
      signal.throwIfAborted();
      // Its locks on the application's rows would hold this attempt up for as long as its process stays frozen.
      if (evictEarlier) {
        await send(sql`
          select pg_terminate_backend(pid) from pg_stat_activity
          where datname = current_database() and usename = current_user and application_name = ${label}`);
      }
      // No query comes before the handler's first, which can therefore still choose the isolation level.
      const begin = `begin; set local application_name = ${client.escapeLiteral(label)}; set local jobwarden.step = 'open'`;
      await answerOf(client.query(begin));
      const result = await open
        .run(() => body(client))
        .catch((cause: unknown) => {
          // An application's older pg lacks the method. "I" is the server's status outside a transaction.
          throw client.getTransactionStatus?.() === "I" ? new TransactionEndedError({ cause }) : cause;
        });
      // From here on it holds the job's row, which a rescue needs.
      const [{ step }] = (await send(sql`
        select current_setting('jobwarden.step', true) as step,
          set_config('idle_in_transaction_session_timeout', ${String(IDLE_IN_TRANSACTION_MS)}, true)`)) as [
        { step: string | null },
      ];
      if (step !== "open") throw new TransactionEndedError();
      await drive(record(result, "postgres"), send);
      open.release();
      await send(sql`commit`);
      clean = true;
      return result;
    } finally {
      signal.removeEventListener("abort", abort);
      // After a failure the handler may still hold the client and use it, so it is closed rather than lent again.
      if (clean) client.off("error", noteError);
      else destroy(client);
      if (borrowed) clients.delete(client);
      client.release(!clean);
    }
  }

  /** Closes the sockets without a word, so that transactions under way fail now. */
  function drop(): void {
    clients.forEach(destroy);
  }

  async function close(): Promise<void> {
    const ended = own?.then((pool) => (pool.ending ? undefined : pool.end()));
    if (ended) await within(1_000, ended, () => new Error("still in use")).catch(noteError);
  }

  async function openPool(): Promise<pg.Pool> {
    if (target.pool) return target.pool as pg.Pool;
    // The timeout is the client's alone. As the pool's, it would also fail handlers that only wait for their turn.
    const keep = (client: pg.Client) => clients.add(client.once("end", () => clients.delete(client)));
    own ??= newPool(clientOptions(target.options), { max: POOL_SIZE }, keep).then((pool) =>
      pool.on("error", noteError),
    );
    return own;
  }

  return { transact, drop, close };
}
