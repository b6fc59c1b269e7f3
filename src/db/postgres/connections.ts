import { AsyncResource } from "node:async_hooks";
import type pg from "pg";
import { messageOf } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { within } from "../../base/promises.js";
import { scrub } from "../../base/secrets/scrub.js";
import { DEFAULT_SCHEMA } from "../schema-name.js";
import { compile, type Sql, sql } from "../sql.js";
import { CALL_TIMEOUT_MS } from "../store.js";
import { drive, only, rowReader, type Work } from "../work.js";
import { newPool } from "./client.js";
import {
  breaksConnection,
  ConnectionLostError,
  connectFault,
  isQueueTimeout,
  poolFault,
  statementFault,
} from "./faults.js";
import { answerWithin, arrayLiteral, type DatabaseIdentity, identityColumns } from "./statements.js";
import { connectTimeoutOf, DEFAULT_CONNECT_TIMEOUT_MS } from "./url.js";

/** With the listener that makes four connections, and a fifth while the lease thread stands in for a blocked loop. */
const POOL_SIZE = 3;
const DROPPED = "the warden was closed";
const TOO_LATE = "no connection in time";
/**
 * The server ends a transaction of ours that stands still this long, so a frozen process blocks nobody. It stands still
 * too while a reply that is larger than the socket's buffers goes unread.
 */
export const IDLE_IN_TRANSACTION_MS = 5_000;

/** The pool's sockets and timers would keep their caller's async context, and with it all that an ended attempt held. */
const cleanContext = new AsyncResource("jobwarden.pool");

export interface Queryable {
  query(config: pg.QueryArrayConfig): Promise<pg.QueryArrayResult>;
}

interface TransactionOptions {
  mode: "read" | "write";
  lockWaitMs?: number;
  /** For the whole transaction, on the clock of `performance.now()`. Without one, each statement has its own. */
  deadline?: number;
  statementMs?: number;
}

type Send = (statement: Sql | string, commits?: boolean) => Promise<unknown[]>;

const numericTypes = new Set([20, 21, 23, 700, 701, 1700]);
const asText = (text: string) => text;

/** Our own parsers, because an application may have changed pg's global ones. */
const types = { getTypeParser: (oid: number) => (numericTypes.has(oid) ? Number : asText) } as pg.CustomTypesConfig;

export function compileForDriver(statement: Sql, schema: string): { text: string; values: (string | number | null)[] } {
  const { text, parameters } = compile(statement, "postgres", schema);
  const values = parameters.map((each) => (typeof each === "object" && each !== null ? arrayLiteral(each) : each));
  return { text, values };
}

export async function execute(client: Queryable, statement: Sql, schema = DEFAULT_SCHEMA): Promise<unknown[]> {
  const { text, values } = compileForDriver(statement, schema);
  const result = await client.query({ text, values, rowMode: "array", types });
  return result.rows?.length > 0 ? result.rows.map(rowReader(result.fields.map((field) => field.name))) : [];
}

export function clientOptions(options: pg.PoolConfig): pg.PoolConfig {
  return {
    fallback_application_name: "jobwarden",
    ...options,
    connectionTimeoutMillis: connectTimeoutOf(options),
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
  };
}

/** Closes the socket without the goodbye that a silent server would never answer. */
export function destroy(client: pg.ClientBase): void {
  (client as pg.Client).connection.stream.destroy();
}

/** Our own small pool. No call waits for ever, and a connection that has failed is never used again. */
export class Connections {
  readonly location: string;
  readonly #schema: string;
  /** How long a new connection may take. Every deadline of a call leaves room for it. */
  readonly connectMs: number;
  readonly #options: pg.PoolConfig;
  readonly #logger: Logger;
  readonly #open = new Set<pg.PoolClient>();
  readonly #connecting = new Set<pg.ClientBase>();
  /** Opened before a connection was lost, so probably dead too, or left on a server that is no longer the primary. */
  readonly #doubted = new WeakSet<pg.PoolClient>();
  /** How to turn away each call that waits for a connection. A pool that has ended would leave them waiting. */
  readonly #waiting = new Set<(error: Error) => void>();
  /** How many connections calls hold now, and how many statements the server has answered so far. */
  #inUse = 0;
  #answers = 0;
  #dropped = false;
  #madePool: Promise<pg.Pool> | undefined;
  #readCommitted = true;
  #identity: DatabaseIdentity | undefined;
  readonly #failedAlone = new Set<string>();

  constructor(location: string, options: pg.PoolConfig, logger: Logger, schema = DEFAULT_SCHEMA) {
    this.location = location;
    this.#schema = schema;
    this.#options = clientOptions(options);
    this.connectMs = connectTimeoutOf(options);
    this.#logger = logger;
  }

  async learnServer(): Promise<void> {
    const { level, ...identity } = await this.single(
      only<{ level: string } & DatabaseIdentity>(
        sql`select current_setting('default_transaction_isolation') as level, ${identityColumns}`,
      ),
    );
    // A claim counts after it locks. Under a stricter default level it would count from before, and exceed its caps.
    this.#readCommitted = level === "read committed";
    this.#identity = identity;
  }

  async leadTo({ name, serverStart }: DatabaseIdentity): Promise<boolean> {
    const isOurs = () => name === this.#identity?.name && serverStart === this.#identity.serverStart;
    // Our server may have restarted or failed over since we asked.
    if (!isOurs()) await this.learnServer();
    return isOurs();
  }

  /** Work of one statement, which is its own transaction. */
  single<T>(work: Work<T>, deadline?: number): Promise<T> {
    if (!this.#readCommitted) return this.transaction(work, { mode: "write", deadline });
    return this.#use({ deadline }, (send) => drive(work, (statement) => send(statement, true)));
  }

  /**
   * Work whose statements need no transaction. Without one the server has no timeout, and a statement that we gave up on
   * may still wait there for a lock. So after a failure it gets a transaction until it succeeds, and none pile up.
   */
  async alone<T>(name: string, work: Work<T>, mode: TransactionOptions["mode"]): Promise<T> {
    const bare = !this.#failedAlone.has(name) && (this.#readCommitted || mode === "read");
    try {
      const result = await (bare
        ? this.#use({}, (send) => drive(work, (statement) => send(statement, mode === "write")))
        : this.transaction(work, { mode }));
      this.#failedAlone.delete(name);
      return result;
    } catch (error) {
      this.#failedAlone.add(name);
      throw error;
    }
  }

  transaction<T>(work: Work<T>, options: TransactionOptions): Promise<T> {
    const { mode, statementMs = CALL_TIMEOUT_MS, lockWaitMs = statementMs } = options;
    // Local settings only: a pooler hands the session to someone else afterwards.
    const begin = `begin isolation level ${mode === "read" ? "repeatable read read only" : "read committed"};
      select set_config('statement_timeout', '${statementMs}', true), set_config('lock_timeout', '${lockWaitMs}', true),
        set_config('jit', 'off', true), set_config('idle_in_transaction_session_timeout', '${IDLE_IN_TRANSACTION_MS}', true),
        set_config('tcp_user_timeout', '${IDLE_IN_TRANSACTION_MS}', true)`;
    return this.#use(options, async (send) => {
      await send(begin);
      let result: T;
      try {
        result = await drive(work, send);
      } catch (error) {
        if (!(error instanceof ConnectionLostError)) await send(sql`rollback`);
        throw error;
      }
      await send(sql`commit`, mode === "write");
      return result;
    });
  }

  /** True once `drop` has been called, after which trying again is of no use. */
  get dropped(): boolean {
    return this.#dropped;
  }

  /** Closes every socket without a word, so that calls under way fail now. Later ones are refused. */
  drop(): void {
    this.#dropped = true;
    for (const refuse of this.#waiting) refuse(new Error(DROPPED));
    this.#destroyAll();
  }

  #destroyAll(): void {
    for (const client of [...this.#open, ...this.#connecting]) destroy(client);
  }

  async closeIdle(): Promise<void> {
    const pool = await this.#pool();
    while (pool.idleCount > pool.waitingCount && !pool.ending) (await pool.connect()).release(true);
  }

  async close(): Promise<void> {
    // Made if need be, so that it refuses whoever comes later.
    const pool = await this.#pool();
    if (pool.ending) return;
    const timer = setTimeout(() => this.#destroyAll(), 1_000);
    const ended = [...this.#open].map((client) => new Promise((resolve) => client.once("end", resolve)));
    await Promise.all([pool.end(), ...ended]);
    clearTimeout(timer);
  }

  async #use<T>(limits: Pick<TransactionOptions, "deadline" | "statementMs">, use: (send: Send) => Promise<T>) {
    const { deadline, statementMs = CALL_TIMEOUT_MS } = limits;
    // A little longer than the server's own timeout, which gives the better message and keeps the connection.
    const timeLeft = () => (deadline === undefined ? statementMs + 500 : deadline - performance.now());
    const client = await this.#connect(
      deadline === undefined ? Math.max(statementMs, this.connectMs) + 500 : timeLeft(),
    );
    this.#inUse++;
    let broken = false;
    const send: Send = async (statement, commits = false) => {
      try {
        const answer =
          typeof statement === "string"
            ? client.query(statement).then(() => [])
            : execute(client, statement, this.#schema);
        const found = await answerWithin(timeLeft(), answer);
        this.#answers++;
        return found;
      } catch (error) {
        if (!breaksConnection(error)) {
          this.#answers++;
          throw statementFault(this.location, error);
        }
        broken = true;
        throw new ConnectionLostError(this.location, error, commits);
      }
    };
    try {
      return await use(send);
    } finally {
      if (broken) {
        for (const other of this.#open) this.#doubted.add(other);
        destroy(client);
      }
      this.#inUse--;
      cleanContext.runInAsyncScope(() => client.release(broken));
    }
  }

  async #connect(timeoutMs: number): Promise<pg.PoolClient> {
    const answersBefore = this.#answers;
    const connecting = cleanContext.runInAsyncScope(() => this.#trustedClient());
    let refuse: (error: Error) => void = () => {};
    const waited = new Promise<pg.PoolClient>((resolve, reject) => {
      refuse = reject;
      connecting.then(resolve, reject);
    });
    this.#waiting.add(refuse);
    try {
      return await within(timeoutMs, waited, () => new Error(TOO_LATE));
    } catch (error) {
      // It may still arrive. If it fails instead, the caller has been told already.
      connecting.then((late) => late.release(), asText);
      const answering = this.#answers > answersBefore && this.#inUse > 0;
      const allInUse = this.#inUse >= POOL_SIZE;
      const wasQueued = isQueueTimeout(error) ? allInUse || answering : allInUse && messageOf(error) === TOO_LATE;
      throw wasQueued ? poolFault(this.location, POOL_SIZE, answering, error) : connectFault(this.location, error);
    } finally {
      this.#waiting.delete(refuse);
    }
  }

  async #trustedClient(): Promise<pg.PoolClient> {
    const pool = await this.#pool();
    for (;;) {
      if (this.#dropped) throw new Error(DROPPED);
      const client = await pool.connect();
      if (!this.#doubted.has(client)) return client;
      destroy(client);
      client.release(true);
    }
  }

  #watchConnecting(client: pg.Client): void {
    const forget = () => this.#connecting.delete(client);
    this.#connecting.add(client.once("connect", forget).once("end", forget));
  }

  #pool(): Promise<pg.Pool> {
    if (this.#madePool) return this.#madePool;
    const options = this.#options;
    // Unheard, these events end the process. A call under way gets the same error from its query.
    const note = (error: Error) => this.#logger.debug({}, `A database connection closed: ${scrub(messageOf(error))}`);
    // The pool's timeout also bounds the wait for a free connection, which a short connect timeout must not cut.
    const connectionTimeoutMillis = Math.max(this.connectMs, DEFAULT_CONNECT_TIMEOUT_MS);
    const forPool = { ...options, min: 0, max: POOL_SIZE, idleTimeoutMillis: 30_000, connectionTimeoutMillis };
    this.#madePool = newPool(options, forPool, (client) => this.#watchConnecting(client)).then((pool) =>
      pool.on("error", note).on("connect", (client) => {
        this.#open.add(client);
        client.on("error", note).once("end", () => this.#open.delete(client));
      }),
    );
    return this.#madePool;
  }
}
