import type { EventEmitter } from "node:events";
import { UsageError } from "../../base/errors.js";
import type { Sql } from "../sql.js";
import { execute, type Queryable } from "./connections.js";

/** A `pg` client. Older versions and pg-native lack some of this. */
export interface Client extends Queryable, Pick<EventEmitter, "once"> {
  /** False while a statement is under way. */
  readyForQuery?: boolean;
  connection?: EventEmitter;
  getTransactionStatus?(): string | null;
}

/** The server's status outside a transaction. */
const IDLE = "I";

const endings = new WeakMap<Client, { count: number }>();

/**
 * Sends statements in the transaction that is open now, and in no other. pg lets a client go on after a rollback, so an
 * enqueue that is still under way then would commit by itself, or with whoever has the client from the pool next.
 */
export function inOpenTransaction(client: Client): (statement: Sql) => Promise<unknown[]> {
  const ended = endingsOf(client);
  const endedBefore = ended.count;

  async function send(statement: Sql): Promise<unknown[]> {
    if (ended.count === endedBefore && client.getTransactionStatus?.() !== IDLE) return execute(client, statement);
    throw new UsageError(
      'tx is in no open transaction. Await "begin" before the enqueue, and the enqueue before "commit" or "rollback".',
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
