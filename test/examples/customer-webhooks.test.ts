import { expect, test } from "vitest";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { copyExample } from "./example.js";

const upTo = (last) => Array.from({ length: last }, (_, index) => index + 1);

describeStores("the example of 100 customers' webhooks", (store) => {
  test("each customer gets their events in order, and neither a burst nor a dead endpoint holds up another", async () => {
    const example = await copyExample("customer-webhooks", store);
    const endpoints = await example.serve("endpoints.mjs", "ENDPOINTS_URL");
    const receivedBy = (customer) =>
      endpoints.lines().flatMap((line) => (line.startsWith(`customer-${customer}/`) ? Number(line.split("/")[1]) : []));
    await example.run("make-events.mjs");
    await example.run("enqueue deliver-event");

    const worker = example.start("work");
    await until(() => endpoints.lines().length === 300 + 98 * 5 && worker.stderr().includes("dead letter"));
    expect(receivedBy(13)).toEqual([]);
    // The burst was enqueued first, and still the last customer's first event came within its first turns.
    expect(endpoints.lines().indexOf("customer-100/1")).toBeLessThan(endpoints.lines().indexOf("customer-7/10"));
    const incidents = await example.warden.incidents.list();
    expect(incidents.map(({ rule }) => rule)).toEqual(["dead-letters"]);
    expect(worker.stderr()).toMatch(/4 jobs wait behind/);

    const status = example.start("status");
    await status.exited;
    expect(status.stdout()).toContain("customer-13");
    expect(await example.run("why")).toMatch(/dead letter/);

    await example.run("revive.mjs");
    await example.run("dead requeue");
    await until(() => receivedBy(13).length === 5);
    worker.kill("SIGINT");
    await worker.exited;
    for (const customer of upTo(100)) expect(receivedBy(customer)).toEqual(upTo(customer === 7 ? 300 : 5));
    expect(example.commandsLeft()).toEqual([]);
  });
});
