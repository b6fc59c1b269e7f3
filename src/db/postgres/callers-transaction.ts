import type { EventEmitter } from "node:events";
import { UsageError } from "../../base/errors.js";
import type { Sql } from "../sql.js";
import { hasMethod, type JoiningCall, readTransaction, type SendText } from "../transaction.js";
import { rowReader } from "../work.js";
import { compileForDriver, execute, type Queryable } from "./connections.js";

export interface CallersTransaction {
  /** The same object for every call in one transaction. */
  handle: object;
  /** The same object only for transactions that are on one database: their connection or their pool. */
  source: object;
  execute(statement: Sql): Promise<unknown[]>;
}

/** A `pg` client. Older versions and pg-native lack some of this. */
interface Client extends Queryable, Pick<EventEmitter, "once"> {
  /** False while a statement is under way. */
  readyForQuery?: boolean;
  connection?: EventEmitter;
  getTransactionStatus?(): string | null;
}

/** The server's status outside a transaction. */
const IDLE = "I";

const endings = new WeakMap<Client, { count: number }>();

const PREFIX = "row ";

export function callersTransaction(tx: unknown, call: JoiningCall, schema: string): CallersTransaction {
  const { handle, send, pool } = readTransaction(tx);
  if (send) {
    const execute = (statement: Sql) => executeThrough(send, statement, schema);
    return { handle: handle as object, source: pool ?? (handle as object), execute };
  }
  const client = readClient(handle);
  return { handle: client, source: client, execute: inOpenTransaction(client, call, schema) };
}

function readClient(tx: unknown): Client {
  if (hasMethod(tx, "pragma")) {
    throw new UsageError("tx is on SQLite and the jobs are on PostgreSQL. One transaction needs both in one database.");
  }
  if (!hasMethod(tx, "query")) {
    throw new UsageError(
      'tx must be the pg client on which your transaction is open, or come from an adapter of "jobwarden/adapters".',
    );
  }
  if ("totalCount" in (tx as object)) {
    throw new UsageError(
      "tx is a pool, which is not in any transaction. Pass the client that pool.connect() gave you.",
    );
  }
  return tx as Client;
}

/**
 * A library renames columns and parses values as the application has told it to. So each row travels as one text, with a
 * prefix that keeps it from plugins that parse whatever looks like JSON.
 */
async function executeThrough(send: SendText, statement: Sql, schema: string): Promise<unknown[]> {
  const { text, values } = compileForDriver(statement, schema);
  const texts = values.map((value) => (value === null ? null : String(value)));
  if (/^\s*(insert|update|delete)\b/.test(text) && !/\breturning\b/.test(text)) {
    await send(text, texts);
    return [];
  }
  const rows = await send(`with answer as (${text}) select '${PREFIX}' || to_json(answer) as line from answer`, texts);
  return rows.map((row) => {
    const fields = JSON.parse(String(Object.values(row)[0]).slice(PREFIX.length)) as object;
    return rowReader(Object.keys(fields))(Object.values(fields));
  });
}

/**
 * Sends statements in the transaction that is open now, and in no other. pg lets a client go on after a rollback, so an
 * enqueue that is still under way then would commit by itself, or with whoever has the client from the pool next.
 */
function inOpenTransaction(client: Client, call: JoiningCall, schema: string): (statement: Sql) => Promise<unknown[]> {
  const ended = endingsOf(client);
  const endedBefore = ended.count;

  async function send(statement: Sql): Promise<unknown[]> {
    if (ended.count === endedBefore && client.getTransactionStatus?.() !== IDLE)
      return execute(client, statement, schema);
    throw new UsageError(
      `tx is in no open transaction. Await "begin" before the ${call}, and the ${call} before "commit" or "rollback".`,
    );
  }

  return (statement) =>
    new Promise((resolve) => {
      // The statement under way may be the rollback, so ours is never queued behind another.
      const sendWhenFree = () => {
        if (client.readyForQuery === false) client.once("drain", sendWhenFree);
        else resolve(send(statement));
      };
      sendWhenFree();
    });
}

function endingsOf(client: Client): { count: number } {
  const known = endings.get(client);
  if (known) return known;
  const ended = { count: 0 };
  endings.set(client, ended);
  // Before the client's own listener, which emits "drain".
  client.connection?.prependListener("readyForQuery", ({ status }: { status: string }) => {
    if (status === IDLE) ended.count++;
  });
  return ended;
}
