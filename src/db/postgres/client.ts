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
  return () => {
    try {
      return new ((options.Client ?? Client) as typeof pg.Client)(options);
    } catch (error) {
      const fake = new Client({ ssl: false });
      const connect = (done?: (error: unknown) => void) => {
        process.nextTick(() => fake.emit("end"));
        return done ? process.nextTick(done, error) : Promise.reject(error);
      };
      return Object.assign(fake, { connect });
    }
  };
}

/** A pool of such clients, which keeps no process alive. `onClient` gets each one before it connects. */
export async function newPool(
  forClients: pg.PoolConfig,
  forPool: pg.PoolConfig,
  onClient?: (client: pg.Client) => void,
): Promise<pg.Pool> {
  const { Pool } = await driver();
  const newClient = await clientMaker(forClients);
  // Not an arrow, since the Pool calls it with `new`.
  function Client() {
    const client = newClient();
    onClient?.(client);
    return client;
  }
  return new Pool({ ...forPool, Client: Client as unknown as typeof pg.Client, allowExitOnIdle: true });
}
