import { Redis } from "ioredis";
import { startRedis } from "../../scripts/redis.js";
import { treeCpuMicros } from "../process-cpu.js";

export default { start, connect };

async function start() {
  const server = await startRedis();
  const admin = new Redis(server.url);
  return {
    version: `Redis ${await fact(admin, "redis_version")}`,
    // There is one database, so two runs cannot use this store at the same time.
    create: () => ({ url: server.url, remove: () => admin.flushall() }),
    stop() {
      admin.disconnect();
      server.stop();
    },
  };
}

async function connect(url) {
  const client = new Redis(url);
  const pid = Number(await fact(client, "process_id"));
  return {
    url,
    kind: "redis",
    prepareForTiming: async () => {},
    counters: async () => ({ serverCpu: treeCpuMicros(pid) }),
    close: () => client.quit(),
  };
}

async function fact(client, name) {
  return new RegExp(`^${name}:(\\S+)`, "m").exec(await client.info("server"))[1];
}
