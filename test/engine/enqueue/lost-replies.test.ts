import { expect, test } from "vitest";
import { describePostgres } from "../../support/databases.js";
import { startProxy } from "../../support/proxy.js";
import { numbers, openQueue, refusal, waitingJobs } from "./queues.js";

describePostgres("a reply that is lost after its commit", (store) => {
  async function behindProxy(limits) {
    const database = await store.create();
    const proxy = await startProxy(database.url);
    const warden = openQueue(proxy, limits);
    await warden.migrate();
    return { database, proxy, warden };
  }

  test("calls that shared the commit each keep their own answer or refusal", async () => {
    const { database, proxy, warden } = await behindProxy({ maxDepth: 2 });
    const lost = proxy.loseReplyTo(/commit\0/);

    const [first, error, last] = await Promise.all([
      warden.enqueueMany("work", ["first"]),
      refusal(warden.enqueueMany("work", [1, 2])),
      warden.enqueueMany("work", ["last"]),
    ]);
    await lost;

    expect(error.name).toBe("QueueFullError");
    expect([(await warden.getJob(first[0].id)).input, (await warden.getJob(last[0].id)).input]).toEqual([
      "first",
      "last",
    ]);
    expect(await waitingJobs(database)).toBe(2);
  });

  test("a batch goes on, and stores no chunk twice", async () => {
    const { database, proxy, warden } = await behindProxy({});
    let lost: Promise<unknown>;
    function* source() {
      lost = proxy.loseReplyTo(/commit\0/);
      yield* numbers(10);
    }

    const batch = await warden.enqueueBatch("work", source(), { chunkSize: 2 });
    await lost;

    expect([batch.chunks, batch.items, await waitingJobs(database)]).toEqual([5, 10, 5]);
  });
});
