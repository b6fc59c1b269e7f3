import { randomBytes } from "node:crypto";
import { expect, it } from "vitest";
import { defineJob, PermanentError } from "../../src/index.js";
import { describeStores } from "../support/databases.js";
import { openWarden } from "./wardens.js";

const newKey = () => randomBytes(32).toString("base64");
const input = { smtp: { login: "login-of-acme" }, password: "correct-horse", subject: "Hello" };

async function everythingStored(database) {
  const tables = ["jobs", "finished", "attempts", "journal", "audit", "definitions"];
  const rows = [];
  for (const table of tables) rows.push(await database.query(`select * from jobwarden.${table}`));
  return JSON.stringify(rows);
}

describeStores("secret input", (store) => {
  it("is sealed at rest, survives a requeue with steps, and is erased on success", async () => {
    const seen = [];
    const job = defineJob({
      name: "mail",
      secrets: ["smtp.login"],
      async run(given: typeof input, ctx) {
        const session = await ctx.step("Log in", () => ({ accessToken: `token-${seen.length}-abcdef` }));
        const login = await ctx.step("Echo", () => given.smtp.login);
        seen.push([given, session.accessToken, login]);
        ctx.log.info({ given, session }, "Using %s", given.password);
        if (seen.length === 1) throw new PermanentError(`Refused ${given.smtp.login} with ${given.password}`);
      },
    });
    const database = await store.create();
    const warden = openWarden(database, { jobs: [job], encryptionKeys: [newKey()] });
    await warden.startWorker();
    const { id } = await warden.enqueue(job, input);

    const dead = await warden.reached(id, "dead");
    expect(dead.input).toEqual({ smtp: { login: "[redacted]" }, password: "[redacted]", subject: "Hello" });
    expect(await everythingStored(database)).not.toMatch(/login-of-acme|correct-horse|token-0/);
    await warden.dead.requeue({ ids: [id] });
    await warden.reached(id, "succeeded");
    expect(seen).toEqual(Array(2).fill([input, "token-0-abcdef", "login-of-acme"]));
    expect(JSON.stringify([warden.logs, warden.alerts])).not.toMatch(/login-of-acme|correct-horse/);
    const left = "select secrets from jobwarden.finished union all select secrets from jobwarden.journal";
    expect(await database.query(left)).toEqual(Array(3).fill({ secrets: null }));
  });

  it("a worker without the key makes a dead letter that runs once the key is back, also as an old key", async () => {
    const seen = [];
    const job = defineJob({ name: "mail", run: (given) => void seen.push(given) });
    const database = await store.create();
    const old = newKey();
    const { id } = await openWarden(database, { encryptionKeys: [old] }).enqueue(job, input);
    const keyless = openWarden(database, { jobs: [job], encryptionKeys: [newKey()] });
    await keyless.startWorker();

    expect((await keyless.reached(id, "dead")).attempts[0].error.message).toMatch(/key/);
    await keyless.close();
    const rotated = openWarden(database, { jobs: [job], encryptionKeys: [newKey(), old] });
    await rotated.dead.requeue({ ids: [id] });
    await rotated.startWorker();
    await rotated.reached(id, "succeeded");
    expect(seen).toEqual([input]);
  });
});
