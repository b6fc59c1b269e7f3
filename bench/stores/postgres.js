import pg from "pg";
import { startPostgres } from "../../scripts/postgres.js";
import { parentOf, treeCpuMicros } from "../process-cpu.js";

export default { start, connect };

async function start() {
  const server = await startPostgres({ durable: true });
  const admin = await connect(server.url);
  const [{ server_version }] = await admin.query("SHOW server_version");
  await admin.close();
  let made = 0;
  return {
    version: `PostgreSQL ${server_version}`,
    async create() {
      const name = `bench_${++made}`;
      await administer(`CREATE DATABASE ${name}`);
      return { url: new URL(name, server.url).href, remove: () => administer(`DROP DATABASE ${name} WITH (FORCE)`) };
    },
    stop: () => server.stop(),
  };

  /** A connection for each statement, because runs that share the machine ask at the same time. */
  async function administer(sql) {
    const connection = await connect(server.url);
    await connection.query(sql).finally(connection.close);
  }
}

async function connect(url) {
  const client = new pg.Client({ connectionString: url });
  await client.connect();
  const query = async (sql) => (await client.query(sql)).rows;
  return {
    url,
    kind: "postgres",
    query,
    // Otherwise the figure depends on whether autovacuum or a checkpoint happens to fall inside the run.
    prepareForTiming: () => client.query("ANALYZE; CHECKPOINT"),
    // Transaction ids and the log's position are exact at once, while the statistics views lag.
    async counters() {
      const [{ xid, lsn, pid }] = await query(`SELECT pg_snapshot_xmax(pg_current_snapshot()) AS xid,
        pg_current_wal_insert_lsn() - '0/0' AS lsn, pg_backend_pid() AS pid`);
      return { transactions: Number(xid), walBytes: Number(lsn), serverCpu: treeCpuMicros(parentOf(pid)) };
    },
    bytes: async () => Number((await query("SELECT pg_database_size(current_database()) AS bytes"))[0].bytes),
    close: () => client.end(),
  };
}
