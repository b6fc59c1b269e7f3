import { expect, test } from "vitest";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { copyExample } from "./example.js";

describeStores("the onboarding example", (store) => {
  test("retries a 502, stops at a 401 with an alert, and sends one mail after the requeue", async () => {
    const example = await copyExample("onboarding-mail", store);
    const provider = await example.serve("mail-provider", "MAIL_URL");
    await example.run("enqueue send-welcome");

    const worker = example.start("revoked");
    await until(() => /ALERT.*Check MAIL_API_KEY/s.test(worker.stderr()));
    worker.kill("SIGINT");
    await worker.exited;

    const [welcome] = await example.warden.jobs.list({ state: "dead" });
    expect(welcome.attempts.map(({ error }) => [error.kind, error.class])).toEqual([
      ["transient", "unavailable"],
      ["permanent", "auth"],
    ]);
    expect(provider.lines()).toEqual([]);
    expect(await example.run("why")).toContain("401");

    await example.run("dead requeue");
    example.start("current");
    await example.warden.reached(welcome.id, "succeeded");

    await expect.poll(provider.lines).toEqual(['Sent "Welcome, Ada" to ada@example.com']);
    const tips = await example.warden.jobs.list({ name: "send-tips" });
    expect(tips).toMatchObject([{ state: "queued", refs: { account: "acme" } }]);
    expect((Date.parse(tips[0].runAt) - Date.now()) / 86_400_000).toBeCloseTo(3, 1);
    expect(example.commandsLeft()).toEqual([]);
  });
});
