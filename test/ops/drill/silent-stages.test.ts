import { expect, test } from "vitest";
import { webhook } from "../../../src/index.js";
import { openWarden } from "../../engine/wardens.js";
import { describeStores } from "../../support/databases.js";
import { startHttp } from "../../support/servers.js";
import { gate, until } from "../../support/wait.js";
import { heardBy, leftovers, openOperator, openSite, typesOf } from "./site.js";

const failed = (stage: string, cause: string, fix: string) => ({
  ok: false,
  failure: { stage, message: expect.stringContaining(cause), fix: expect.stringContaining(fix) },
});

describeStores("a drill that meets silence", (store) => {
  test("names the missing worker or watchdog, and cleans up without either", async () => {
    const database = await store.create();
    const operator = openOperator(database);
    const kinds = ["auth", "hang", "crash", "missed"] as const;
    expect(await Promise.all(kinds.map((kind) => operator.drill(kind, { timeout: "1s" })))).toMatchObject([
      failed("picked-up", "No worker is running", "jobwarden work"),
      failed("picked-up", "No worker is running", "jobwarden work"),
      failed("found", "No watchdog is running", "jobwarden work"),
      failed("enqueued", "No watchdog is running", "jobwarden work"),
    ]);
    expect(await leftovers(database)).toEqual([]);
  });

  test("names a failing channel and a rule that is off, serves the channel that works, and does not escalate", async () => {
    const badFailed = gate<undefined>();
    const [good, bad] = [await startHttp(() => badFailed.promise), await startHttp(() => ({ status: 503 }))];
    const channels = { bad: webhook({ url: bad.url }), good: webhook({ url: good.url }) };
    const backup = await startHttp();
    const escalation = [{ to: ["bad", "good"] }, { after: "1s", to: ["backup"] }];
    const alerts = {
      channels: { ...channels, backup: webhook({ url: backup.url }) },
      escalation,
      rules: { stuck: false },
    };
    const { database, operator } = await openSite(store, { alerts });
    const onStage = ({ state }) => void (state === "failed" && badFailed.open(undefined));
    const [auth, hang] = await Promise.all([operator.drill("auth", { onStage }), operator.drill("hang")]);

    expect(auth).toMatchObject(failed("delivered", "503", "credentials"));
    expect(auth.stages.filter(({ stage }) => stage === "delivered")).toMatchObject([
      { channel: "bad", state: "failed" },
      { channel: "good", state: "passed" },
    ]);
    expect(hang).toMatchObject(failed("incident-opened", 'The rule "stuck" is switched off', "alerts.rules"));
    await until(() => heardBy(good, auth.name).length === 2);
    expect(typesOf(heardBy(good, auth.name))).toEqual(["incident.opened", "incident.resolved"]);
    await until(async () => {
      await database.query("update jobwarden.drills set expires_at = 0");
      return (await leftovers(database)).length === 0;
    });
    expect(backup.requests).toEqual([]);
  });

  test("names the silence that covers it", async () => {
    const { database, operator, heard } = await openSite(store);
    const { id } = await operator.incidents.silence({ all: true, for: "1h", by: "dana", reason: "Moving house" });
    for (const result of await Promise.all([operator.drill("auth"), operator.drill("crash")])) {
      expect(result).toMatchObject(failed("announced", "Silenced by dana", `jobwarden incidents unsilence ${id}`));
      expect(heard(result.name)).toEqual([]);
    }
    expect(await leftovers(database)).toEqual([]);
  });

  test("refuses wrong options before it writes anything", async () => {
    const warden = openWarden(await store.create());
    const wrong = (kind, options?) => expect(warden.drill(kind, options)).rejects;
    await wrong("crush").toThrow('Did you mean "crash"?');
    await wrong("auth", { timeout: 5 }).toThrow("at least 1000 ms");
    await wrong("auth", { onStage: true }).toThrow("must be a function");
    await wrong("auth", { signal: {} }).toThrow("must be an AbortSignal");
    expect(await warden.audit()).toEqual([]);
  });
});
