import type pg from "pg";

/** pg takes longer to load than jobwarden's own code, so a process on SQLite does without. */
async function driver(): Promise<typeof pg> {
  return (await import("pg")).default;
}

/**
 * Makes clients that report every fault from `connect`. pg's constructor reads the certificate files that a URL names,
 * and throws if one is away. From a timer or a pool's event that would end the process.
 */
export async function clientMaker(options: pg.PoolConfig): Promise<() => pg.Client> {
  const { Client } = await driver();
  // Not an arrow, since a Pool calls it with `new`.
  return function newClient() {
    try {
      return new ((options.Client ?? Client) as typeof pg.Client)(options);
    } catch (error) {
      const connect = (done?: (error: unknown) => void) =>
        done ? process.nextTick(done, error) : Promise.reject(error);
      return Object.assign(new Client({ ssl: false }), { connect });
    }
  };
}

/** A pool of such clients, which keeps no process alive. */
export async function newPool(forClients: pg.PoolConfig, forPool: pg.PoolConfig): Promise<pg.Pool> {
  const { Pool } = await driver();
  const Client = (await clientMaker(forClients)) as unknown as typeof pg.Client;
  return new Pool({ ...forPool, Client, allowExitOnIdle: true });
}
