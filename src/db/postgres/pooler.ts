import type pg from "pg";

/** Under load a pooler can hand a client the same server several times in a row, but hardly this often. */
const ROUNDS = 16;

async function serverOf(client: pg.Client): Promise<number> {
  const { rows } = await client.query({ text: "select pg_backend_pid()::text", rowMode: "array" });
  return Number(rows[0]?.[0]);
}

/**
 * Whether a pooler lends this client a server connection for one transaction at a time. Many proxies hide the server's
 * process id, so that alone proves nothing. Two clients that meet on one server do, and so does one that moves.
 */
export async function poolsTransactions(client: pg.Client, connectAnother: () => Promise<pg.Client>): Promise<boolean> {
  const first = await serverOf(client);
  if (first === (client as { processID?: number }).processID) return false;
  const other = await connectAnother();
  try {
    for (let round = 0; round < ROUNDS; round++) {
      if ((await serverOf(other)) === first || (await serverOf(client)) !== first) return true;
    }
    return false;
  } finally {
    await other.end();
  }
}
