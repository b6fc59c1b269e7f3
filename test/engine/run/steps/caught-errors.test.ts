import { randomBytes } from "node:crypto";
import { expect, it } from "vitest";
import { describeStores } from "../../../support/databases.js";
import { runJob } from "./workers.js";

const sealed = { encryptionKeys: [randomBytes(32).toString("base64")] };
const retry = { maxAttempts: 2, backoff: [0] };

describeStores("a step's error that is replayed", (store) => {
  it.for(["retry", "resume"])("at a %s hides nothing of a later error that reads the same", async (how) => {
    const database = await store.create();
    const message = "Mailbox service is unavailable";
    const send = () => Promise.reject(Object.assign(new Error(message), { code: "ECONNRESET", mailbox: "box-1042" }));
    const caught = [];
    async function run(_, ctx) {
      await ctx.step("Primary", send).catch((error) => caught.push([error.message, error.code, error.mailbox]));
      if (how === "resume") await ctx.sleep("Rest", 200);
      await ctx.step("Fallback", () => send());
    }
    const { warden, id } = await runJob(database, { retry, run }, sealed);

    const { attempts } = await warden.reached(id, "dead");
    expect(attempts.at(-1).error).toMatchObject({ step: "Fallback", type: "Error", code: "ECONNRESET", message });
    expect(caught.at(-1)).toEqual([message, "ECONNRESET", "box-1042"]);
    const kept = await database.query("select value, secrets from jobwarden.journal where kind = 'failure'");
    expect(kept).toMatchObject([{ secrets: expect.stringMatching(/^jw1\./) }]);
    expect(JSON.stringify(kept)).not.toMatch(/Mailbox|ECONNRESET|box-1042/);
  });

  it("has the fields that the job calls secret masked, but not its code", async () => {
    const declined = Object.assign(new Error("Declined"), { code: "CARD_DECLINED", customer: { ssn: "078-05-1120" } });
    async function run(_, ctx) {
      const error = await ctx.step("Charge", () => Promise.reject(declined)).catch((thrown) => thrown);
      await ctx.step("Tell", () => Promise.reject(new Error(`${error.code} for ${error.customer.ssn}`)));
    }
    const { warden, id } = await runJob(await store.create(), { retry, run, secrets: ["customer.ssn", "code"] });

    const { attempts } = await warden.reached(id, "dead");
    expect(attempts.map(({ error }) => error.message)).toEqual(Array(2).fill("CARD_DECLINED for [redacted]"));
  });

  it("has its secrets masked, also those of an inner step that does not run again", async () => {
    const database = await store.create();
    const [token, password] = ["correct horse/battery", "staple-in-a-field"];
    async function run(_, ctx) {
      const error = await ctx
        .step("Primary", async () => {
          const login = await ctx.step("Log in", () => ({ token }));
          const message = `Refused ${login.token}, /${encodeURIComponent(login.token)} and ${password} today`;
          throw Object.assign(new Error(message), { password });
        })
        .catch((thrown) => thrown);
      await ctx.sleep("Rest", 200);
      throw error;
    }
    const { warden, id } = await runJob(database, { retry: "none", run }, sealed);

    const job = await warden.reached(id, "dead");
    expect(job.attempts.at(-1).error.message).toBe("Refused [redacted], /[redacted] and [redacted] today");
    expect(JSON.stringify([job, warden.logs, await database.query("select * from jobwarden.journal")])).not.toMatch(
      /horse|staple/,
    );
  });
});
