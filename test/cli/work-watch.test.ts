import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { spawnCli } from "../support/processes.js";
import { startHttp } from "../support/servers.js";
import { gate, until } from "../support/wait.js";
import { createProject } from "./project.js";

const config = `import { defineJob } from "jobwarden";
  import { word } from "./word.ts";
  import { mark } from "./mark.mjs";
  console.error("pid " + process.pid + " says " + word + mark + (process.env.MORE ?? "") + ".");
  export default { jobs: [defineJob({ name: "call", run: async ({ url }, { signal }) => (await fetch(url, { signal }), word) })] };`;

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function watching(word = 'export const word: string = "one";') {
  const project = createProject({ config });
  project.write("word.ts", word);
  project.write("mark.mjs", 'export { mark } from "./deep.mjs";');
  project.write("deep.mjs", 'export const mark = "";');
  const parent = spawnCli(["work", "--watch", "--stop-timeout", "1h"], project.options);
  const pids = () => [...parent.stderr().matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid));
  const shows = (text: string, times = 1) => until(() => parent.stderr().split(text).length > times);
  /** A job that is running, and ends when `finish` is called. */
  async function busy() {
    const answer = gate<undefined>();
    onTestFinished(() => answer.open(undefined));
    const server = await startHttp(() => answer.promise);
    const id = await project.add("call", { url: server.url });
    await until(() => server.requests.length > 0);
    return { id, finish: () => answer.open(undefined) };
  }
  return { ...project, parent, pids, shows, busy };
}

test("an edit lets the running job finish, and the next job gets the new code", async () => {
  const { write, shows, busy, library, parent, pids } = watching();
  const first = await busy();

  write("word.ts", 'export const word: string = "two";');
  await shows("word.ts has changed");
  first.finish();
  expect(await library().reached(first.id, "succeeded")).toMatchObject({ result: "one", attempts: [{}] });
  const second = await busy();
  second.finish();
  expect(await library().reached(second.id, "succeeded")).toMatchObject({ result: "two" });

  write("deep.mjs", 'export const mark = "!";');
  await shows("says two!.");
  write(".env", "MORE=?");
  await shows("says two!?.");

  parent.kill("SIGINT");
  expect((await parent.exited).code).toBe(0);
  expect(pids().filter(isAlive)).toEqual([]);
});

test("a syntax error or a missing file waits for the next edit, and the worker ends with a killed parent", async () => {
  const { write, shows, parent, options } = watching("export const word = ;");
  await shows("Waiting for an edit");
  write("word.ts", 'export { word } from "./new/word";');
  await shows("Waiting for an edit", 2);

  mkdirSync(join(options.cwd, "new"));
  write("new/word.ts", 'export const word = "mended";');
  await shows("is running");

  parent.kill("SIGKILL");
  // The worker holds the same pipes, so this waits for it too.
  await parent.exited;
});

test("during a reload, the first Ctrl-C still lets a job run and the second hands it back", async () => {
  const { write, shows, busy, library, parent, pids } = watching();
  const { id } = await busy();
  write("word.ts", 'export const word = "two";');
  await shows("Reloading");

  // A terminal signals both processes.
  for (const pid of [parent.pid, pids().at(-1)]) process.kill(Number(pid), "SIGINT");
  await shows("Ctrl-C again");
  expect((await library().getJob(id)).state).toBe("running");
  parent.kill("SIGTERM");

  expect((await parent.exited).code).toBe(0);
  expect(await library().getJob(id)).toMatchObject({ state: "queued", attempts: [{ outcome: "interrupted" }] });
  expect(parent.stderr()).not.toContain("says two");
});
