import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { copyExample } from "./example.js";

describeStores("the nightly report example", (store) => {
  test("alerts when a request hangs, and goes on from that page with the right sums", async () => {
    const example = await copyExample("nightly-report", store);
    const shop = await example.serve("shop.mjs", "SHOP_URL");
    const worker = example.start("work");
    await until(() => worker.stderr().includes("is running"));

    const [, id] = /job (\d+)/.exec(await example.run("schedules run")) ?? [];
    expect(await example.run("schedules show")).toContain("0 1 * * *");
    const { tick } = await example.warden.reached(id, "succeeded");

    const day = new Date(Date.parse(tick.at) - 86_400_000).toISOString().slice(0, 10);
    const report = JSON.parse(readFileSync(join(example.cwd, "reports", `${day}.json`), "utf8"));
    expect(report).toEqual({ day, orders: 500, cents: 1_252_500 });
    await until(() => shop.stdout().includes("Page 5"));
    const afterTheHang = shop.lines().slice(shop.lines().indexOf("Page 3 hangs"));
    expect([...new Set(afterTheHang)]).toEqual(["Page 3 hangs", "Page 3 served", "Page 4 served", "Page 5 served"]);
    await until(() => /ALERT.*stuck/s.test(worker.stderr()));
    expect(example.commandsLeft()).toEqual([]);
  });
});
