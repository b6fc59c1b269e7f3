import { randomBytes } from "node:crypto";
import { expect, it } from "vitest";
import { defineJob, PermanentError } from "../../src/index.js";
import { describeSqlite, describeStores } from "../support/databases.js";
import { runCli } from "../support/processes.js";
import { createSite } from "./run/site.js";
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
    const left =
      "select secrets from jobwarden.finished union all select secrets from jobwarden.journal where kind <> 'log'";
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

describeStores("a result", (store) => {
  it("is sealed at rest, exact for a program with the key, and masked for people", async () => {
    const result = {
      url: "http://127.0.0.1/r.pdf?X-Amz-Signature=5d672d79c15b",
      pass: 41,
      hasPassword: false,
      size: 1n,
    };
    const job = defineJob({ name: "export", run: () => result });
    const database = await store.create();
    const JOBWARDEN_KEY = newKey();
    const warden = openWarden(database, { jobs: [job], encryptionKeys: [JOBWARDEN_KEY] });
    await warden.startWorker();
    const { id } = await warden.enqueue(job);

    expect(await warden.reached(id, "succeeded")).toMatchObject({ result, note: null });
    expect(await everythingStored(database)).not.toContain("5d672d79c15b");
    const masked = {
      url: result.url.replace("5d672d79c15b", "[redacted]"),
      pass: "[redacted]",
      hasPassword: false,
      size: "1",
    };
    expect((await warden.getJob(id, { masked: true })).result).toEqual(masked);
    expect((await warden.jobs.list())[0].result).toEqual(masked);
    const shown = await runCli(["jobs", "show", id, "--json"], {
      env: { JOBWARDEN_KEY, JOBWARDEN_DATABASE_URL: database.url },
    });
    expect(JSON.parse(shown.stdout).result).toEqual(masked);
  });

  it("that cannot be stored exactly is noted on the job and logged", async () => {
    const job = defineJob({ name: "export", run: () => ({ tags: new Set(["a"]) }) });
    const warden = openWarden(await store.create(), { jobs: [job] });
    await warden.startWorker();

    const { result, note } = await warden.reached((await warden.enqueue(job)).id, "succeeded");
    expect([result, note]).toEqual([{ tags: ["a"] }, expect.stringMatching(/field tags is an instance of Set/)]);
    expect(warden.logs).toContainEqual(expect.objectContaining({ level: "warn", message: note }));
  });
});

describeSqlite("secrets", (store) => {
  it("of the process reach no stored error, log or alert, from a worker or an isolated child", async () => {
    const database = await store.create();
    const run = `run(_, ctx) { ctx.log.info("Using " + process.env.DB_PASSWORD); throw new Error("Refused " + process.env.DB_PASSWORD + " on 5432: true"); }`;
    const site = createSite(
      database,
      `{ name: "plain", retry: "none", ${run} }, { name: "child", retry: "none", isolation: "process", ${run} }`,
      { config: `alerts: { groupWait: 0, channels: { test: { send: async (alert) => mark("alert", alert) } } }` },
    );
    await runCli(["work", "--once"], site.options);
    const ids = [await site.add("plain"), await site.add("child")];
    const env = { ...site.options.env, DB_PASSWORD: "swordfish", DB_PORT: "5432", USE_API_KEY: "true" };
    const { stdout, stderr } = await runCli(["work", "--once"], { ...site.options, env });

    for (const id of ids) {
      expect((await site.getJob(id)).attempts[0].error.message).toBe("Refused [redacted] on 5432: true");
    }
    expect(JSON.stringify(site.marks("alert"))).toContain("Refused [redacted]");
    expect(JSON.stringify([stdout, stderr, site.marks("alert")]) + (await everythingStored(database))).not.toContain(
      "swordfish",
    );
  });

  it("with a misspelt path refuse an input that has the field that was meant", async () => {
    const warden = openWarden(await store.create());
    const enqueue = (secrets, given) => warden.enqueue(defineJob({ name: "pay", secrets }), given);

    await expect(enqueue(["ibna"], { iban: "DE89" })).rejects.toThrow(/no field "ibna".* it has "iban"/);
    await expect(enqueue(["payee.tax_id"], { payee: [{ taxId: 1 }] })).rejects.toThrow(/"payee.taxId"/);
    await expect(enqueue(["smpt.login"], input)).rejects.toThrow(/"smtp.login"/);
    await enqueue(["ssn", "phone2", "iban"], { ssl: true, phone1: "1", ibanCountry: "DE" });
    await enqueue(["card"], { card: null, cart: [] });
  });

  it("that a perKey key merely repeats leave it one key, and a unique key shows none", async () => {
    const job = defineJob({ name: "sync", perKey: { key: (given: { tenant: string }) => given.tenant } });
    const database = await store.create();
    const warden = openWarden(database);
    const others = [{}, { credentials: { id: "7" } }, { credentials: { tenant: "tenant-17" } }, { pin: 17 }];
    await warden.enqueueMany(
      job,
      others.map((other) => ({ tenant: "tenant-17", ...other })),
    );
    const { id } = await warden.enqueue(job, { tenant: "tenant-17" }, { key: "sync:sk_live_abcdefgh" });

    expect(await database.query("select distinct group_key from jobwarden.jobs")).toEqual([{ group_key: "tenant-17" }]);
    expect((await warden.getJob(id, { masked: true })).key).toBe("sync:[redacted]");
    expect((await warden.getJob(id)).key).toBe("sync:sk_live_abcdefgh");
  });
});
