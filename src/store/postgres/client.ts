import pg from "pg";

/**
 * A client that reports every fault from `connect`. pg's constructor reads the certificate files that a URL names, and
 * throws if one is away. From a timer or a pool's event that would end the process.
 */
export function newClient(options: pg.PoolConfig): pg.Client {
  const Client = (options.Client ?? pg.Client) as typeof pg.Client;
  try {
    return new Client(options);
  } catch (error) {
    const connect = (done?: (error: unknown) => void) => (done ? process.nextTick(done, error) : Promise.reject(error));
    return Object.assign(new pg.Client({ ssl: false }), { connect });
  }
}

/** For a Pool's option `Client`, which it calls with `new`. */
export function clientClass(options: pg.PoolConfig): typeof pg.Client {
  function Client() {
    return newClient(options);
  }
  return Client as unknown as typeof pg.Client;
}
