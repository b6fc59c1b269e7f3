import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineJob } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";
import { runCli, spawnCli, tempDir } from "../support/processes.js";
import { until } from "../support/wait.js";

/**
 * `greet` has a schema and refs, `note` takes anything, `call` posts to a URL and `fail` dies with its input's message.
 * `more` is added to the config's `jobs`.
 */
export function configText({ more = "", before = "" } = {}) {
  return `import { assertOk, defineConfig, defineJob, PermanentError } from "jobwarden";
    import { z } from "zod";
    ${before}
    export default defineConfig({
      checkEvery: "100ms",
      alerts: { groupWait: "100ms" },
      jobs: [
        defineJob({
          name: "greet",
          input: z.object({ account: z.string() }),
          refs: ({ account }) => ({ account }),
          run: ({ account }) => "Hello, " + account,
        }),
        defineJob({ name: "note", queue: "notes", run() {} }),
        defineJob({ name: "call", run: async ({ url }, { signal }) => void assertOk(await fetch(url, { signal })) }),
        defineJob({ name: "fail", owner: "Support", run({ message }) { throw new PermanentError(message); } }),
        ${more}
      ],
    });`;
}

/** A folder with a config, and the command line run in it. The database is ./jobwarden.db unless one is given. */
export function createProject({ database = undefined as string | undefined, config = configText() } = {}) {
  const options = { cwd: tempDir(), env: { JOBWARDEN_DATABASE_URL: database } };
  const write = (name: string, content: string | Buffer) => writeFileSync(join(options.cwd, name), content);
  const run = (...args: string[]) => runCli(args, options);
  const json = async (...args: string[]) => (await run(...args, "--json")).json();
  let warden: ReturnType<typeof openWarden> | undefined;
  /** The project's database without its config, in the test's process: for what needs no command. */
  const library = () => {
    warden ??= openWarden(database ?? `sqlite:${join(options.cwd, "jobwarden.db")}`);
    return warden;
  };
  write("jobwarden.config.mjs", config);
  return {
    options,
    write,
    run,
    json,
    library,
    /** Enqueues through the library, so the job's queue and refs are not the config's. */
    add: async (name: string, input: unknown = {}, { queue = "default", ...more } = {}): Promise<string> =>
      (await library().enqueue(defineJob({ name, queue }), input, more)).id,
    enqueue: async (name: string, input: unknown, ...flags: string[]): Promise<string> =>
      (await json("enqueue", name, JSON.stringify(input), ...flags)).id,
    async startWorker(...flags: string[]) {
      const worker = spawnCli(["work", ...flags], options);
      await until(() => worker.stderr().includes("is running"));
      return worker;
    },
    /** The job as the command line shows it, once it is in this state. */
    async untilState(id: string, state: string) {
      await library().reached(id, state);
      return json("jobs", "show", id);
    },
  };
}
