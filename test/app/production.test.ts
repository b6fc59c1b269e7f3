import { expect, it, onTestFinished, vi } from "vitest";
import { generateKey } from "../../src/base/secrets/seal.js";
import { defineJob, standardError } from "../../src/index.js";
import { createProject } from "../cli/project.js";
import { openWarden } from "../engine/wardens.js";
import { describeSqlite } from "../support/databases.js";

const signUp = defineJob({ name: "sign-up", run() {} });
const encryptionKeys = [generateKey()];

describeSqlite("production", (store) => {
  async function open(config) {
    vi.stubEnv("NODE_ENV", "production").stubEnv("JOBWARDEN_KEY", "");
    onTestFinished(() => void vi.unstubAllEnvs());
    return openWarden(await store.create(), { jobs: [signUp], ...config });
  }

  it.each(["startWorker", "workOnce"])("%s needs a channel and a key", async (start) => {
    await expect((await open({ alerts: {}, encryptionKeys }))[start]()).rejects.toThrow("needs an alert channel");
    await expect((await open({ encryptionKeys: [undefined] }))[start]()).rejects.toThrow("needs an encryption key");
    await (await open({ encryptionKeys }))[start]();
  });

  it("a watchdog needs a channel, unless it has only the database and follows the workers", async () => {
    await expect((await open({ alerts: {} })).startWatchdog()).rejects.toThrow("needs an alert channel");
    await (await open({})).startWatchdog();
    await (await open({ jobs: undefined, alerts: undefined })).startWatchdog();
  });

  it("a config can say by name that it wants neither", async () => {
    const declared = defineJob({ name: "declared", secrets: ["code"], run: ({ code }) => code.length });
    const warden = await open({
      jobs: [declared],
      encryptionKeys: false,
      alerts: { channels: { log: standardError() } },
    });
    await warden.startWorker();
    const { id } = await warden.enqueue(declared, { code: "abcdefgh" });
    expect((await warden.reached(id, "succeeded")).result).toBe(8);
  });

  it("a producer with no key stores plain inputs, and refuses one that holds a secret", async () => {
    const warden = await open({ alerts: {} });
    await warden.enqueue(signUp, { name: "Ada" });
    await expect(warden.enqueue(signUp, { password: "correct horse" })).rejects.toThrow("JOBWARDEN_KEY");
    expect(await warden.jobs.list()).toHaveLength(1);
  });

  it("the command line refuses to work, and doctor names both faults", async () => {
    const project = createProject({ database: (await store.create()).url });
    Object.assign(project.options.env, { NODE_ENV: "production" });
    const both = expect.stringMatching(/needs an alert channel.*needs an encryption key/s);
    expect(
      await Promise.all([project.run("work"), project.run("work", "--once"), project.run("doctor", "--json")]),
    ).toMatchObject([
      { code: 2, stderr: both },
      { code: 2, stderr: both },
      { code: 1, stdout: both },
    ]);
  });
});
