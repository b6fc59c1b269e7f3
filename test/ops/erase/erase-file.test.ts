import { readFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { defineJob } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { tempDir } from "../../support/processes.js";

const signup = defineJob({
  name: "signup",
  refs: ({ account }) => ({ account }),
  run: ({ note }, ctx) => ctx.step("Greet", () => note),
});

/** A file that the application has open too, with jobs that it has enqueued on its own connection. */
async function scene() {
  const folder = tempDir();
  const warden = openWarden(`sqlite:${join(folder, "app.db")}`, { jobs: [signup] });
  await warden.migrate();
  const app = new Sqlite(join(folder, "app.db"));
  onTestFinished(() => void app.close());
  app.transaction(() => {
    for (let n = 0; n < 60; n++) {
      const [account, name] = n % 2 ? ["zebra", "Ada Lovelace "] : ["globex", "Grace Hopper "];
      warden.enqueueSync(signup, { account, note: name.repeat(n % 5 ? n : 500) }, { tx: app });
    }
  })();
  await warden.workOnce();
  const stored = () => ["app.db", "app.db-wal"].map((name) => readFileSync(join(folder, name), "latin1"));
  return { app, erase: () => warden.jobs.erase({ refs: { account: "zebra" } }), bytes: () => stored().join() };
}

test("erasure leaves no copy in a SQLite file or its log, and leaves the application's rows as they are", async () => {
  const { app, erase, bytes } = await scene();
  app.exec("create table users (id text primary key); insert into users (rowid, id) values (7, 'a'), (70, 'b')");

  expect((await erase()).warnings).toEqual([]);

  expect(app.prepare("select rowid from users order by id").pluck().all()).toEqual([7, 70]);
  expect([/zebra|Lovelace/.test(bytes()), bytes().includes("Hopper")]).toEqual([false, true]);
});

test("it does not rewrite a file in which that could change the application's rowids, and says so", async () => {
  const { app, erase } = await scene();
  app.exec("create table notes (body text); insert into notes (rowid, body) values (7, 'a')");

  expect((await erase()).warnings).toEqual([expect.stringContaining('your table "notes"')]);
  expect(app.prepare("select rowid from notes").pluck().all()).toEqual([7]);
});

test("it says when a reader keeps the old pages, and a second erasure finishes the work", async () => {
  const { app, erase, bytes } = await scene();
  app.exec("begin; select count(*) from jobwarden_finished");

  expect((await erase()).warnings).toEqual([expect.stringContaining("has a transaction open")]);
  app.exec("commit");

  expect((await erase()).warnings).toEqual([]);
  expect(/zebra|Lovelace/.test(bytes())).toBe(false);
});
