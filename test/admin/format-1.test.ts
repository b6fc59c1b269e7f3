import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { defineJob } from "../../src/index.js";
import { describeStores } from "../support/databases.js";
import { restore } from "../upgrades/backups.js";
import { openWarden } from "./scene.js";

describeStores("dead letters that format 1 stored", (store) => {
  /** A database of format 1, to which the test adds rows as that format wrote them. */
  async function formatOne() {
    const database = await store.create({ bare: true });
    const fixture = new URL(`../upgrades/fixtures/format-1.${store.kind}.gz`, import.meta.url);
    await restore(gunzipSync(readFileSync(fixture)), database.url);
    const insert = (table: string, row: object) => {
      const values = Object.values(row).map((value) => (typeof value === "string" ? `'${value}'` : String(value)));
      return database.query(`insert into jobwarden.${table} (${Object.keys(row)}) values (${values})`);
    };
    const at = Date.now();
    const job = () => ({
      uuid: randomUUID(),
      created_at: at,
      run_at: at,
      priority: 0,
      name: "price",
      queue: "default",
      input: "1",
    });
    return {
      finished: (row: object) => insert("finished", { ...job(), ended_at: at, attempts: 1, started_at: at, ...row }),
      waiting: (row: object) => insert("jobs", { ...job(), rank: 0, ...row }),
      onDeadOf: (job_id: number, id: string) =>
        insert("journal", {
          job_id,
          kind: "death",
          name: "",
          started_at: at,
          value: JSON.stringify({ id, error: { message: "\0" } }),
        }),
      open: () => openWarden(database.url, { jobs: [defineJob({ name: "price", run() {}, onDead() {} })] }),
    };
  }
  const dead = { state: "dead", dead_reason: "permanent" };

  test("one that has a newer job of its key is superseded, unless that was cancelled", async () => {
    const { finished, open } = await formatOne();
    await finished({ id: 901, key: "a", ...dead });
    await finished({ id: 902, key: "a", state: "succeeded" });
    await finished({ id: 903, key: "b", ...dead });
    await finished({ id: 904, key: "b", ...dead });
    await finished({ id: 905, key: "b", state: "cancelled" });

    expect(await open().dead.requeue({ name: "price" })).toMatchObject({
      ids: ["904"],
      skipped: ["901", "903"].map((id) => ({ id, reason: "superseded" })),
    });
  });

  test("their onDead is known: a requeue calls it off, and a dismissal does not repeat it", async () => {
    const { finished, waiting, onDeadOf, open } = await formatOne();
    await finished({ id: 901, ...dead });
    await waiting({ id: 902, name: "price:onDead", queue: "on-dead" });
    await onDeadOf(902, "901");
    await finished({ id: 903, state: "dead", dead_reason: "review" });
    await finished({ id: 904, name: "price:onDead", state: "succeeded" });
    await onDeadOf(904, "903");
    const warden = open();
    await warden.startWatchdog();

    expect(await warden.dead.requeue({ name: "price" })).toMatchObject({
      ids: ["901"],
      skipped: [{ id: "903", reason: "needs-review" }],
      warnings: [expect.stringContaining("The onDead of job 903 has run"), expect.stringContaining("calls off")],
    });
    await warden.dead.dismiss({ name: "price" });
    expect(await warden.jobs.list({ name: "price:onDead" })).toMatchObject([{ id: "904" }, { state: "cancelled" }]);
  });

  test("a job that was handed back unstarted is replaced", async () => {
    const { waiting, open } = await formatOne();
    await waiting({ id: 901, key: "a", started_at: Date.now() });
    expect(await open().enqueue("price", 2, { key: "a", onDuplicate: "replace" })).toEqual({
      id: "901",
      created: false,
    });
  });
});
