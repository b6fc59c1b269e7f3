import { fork } from "node:child_process";
import { dirname, join, relative, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../base/duration.js";
import { after } from "../../base/loop.js";
import { STOP_OVERTIME_MS } from "../../engine/run/overdue.js";
import { onStopSignals } from "../long-running.js";
import { findCompilerConfig } from "../project/compiler-options.js";
import { findConfig } from "../project/config-file.js";
import { Edits, sourcesIn } from "../project/edits.js";
import type { Shell } from "../shell.js";
import { type LoadedFiles, NEXT_STEP, RELOADED } from "./reloaded.js";

const LOOK_EVERY_MS = 200;
/** On top of a stop's own time, for a process that is still starting or closing. */
const EXIT_ALLOWANCE_MS = 5_000;

/** Runs this same command in a child process, and again after each edit. It loads none of the project itself. */
export async function workAndReload(shell: Shell, stopTimeoutMs: number): Promise<void> {
  const { terminal } = shell;
  const found = findConfig(shell.flags.config);
  // It says how to get a config.
  if (found === undefined) return void (await shell.config("handlers"));
  const config = resolve(found);
  const patience = `Running jobs have ${formatDuration(stopTimeoutMs)} to finish`;
  let worker: WorkerProcess | undefined;
  let stopping = false;
  onStopSignals(
    () => {
      stopping = true;
      terminal.note(`Stopping. ${patience}; Ctrl-C again hands them back now.`);
      worker?.stop();
    },
    () => worker?.hurry(),
  );
  process.on("exit", () => worker?.kill());

  /** Resolves to the edited file, or to undefined at a signal. */
  async function nextEdit(current: WorkerProcess, edits: Edits, settings: string[]): Promise<string | undefined> {
    let sources: Set<string> | undefined;
    while (!stopping) {
      let edited = edits.among([...settings, ...current.loaded]);
      if (current.end !== undefined) {
        // What it lacked or could not parse may be in no list, so any source file counts.
        const now = sourcesIn(dirname(config));
        if (!sources) terminal.note(`The worker has ended (${current.end}). Waiting for an edit; Ctrl-C stops it.`);
        sources ??= new Set(now);
        edited ??= now.find((file) => !sources?.has(file)) ?? edits.among(sources);
      }
      if (edited !== undefined) return edited;
      await sleep(LOOK_EVERY_MS);
    }
    return undefined;
  }

  while (!stopping) {
    const [edits, settings] = [new Edits(), settingsFiles(config)];
    edits.among(settings);
    worker = new WorkerProcess(stopTimeoutMs + STOP_OVERTIME_MS + EXIT_ALLOWANCE_MS, (text) => terminal.warn(text));
    const edited = await nextEdit(worker, edits, settings);
    const wasRunning = worker.end === undefined;
    if (edited) terminal.note(`${relative(".", edited)} has changed. Reloading.${wasRunning ? ` ${patience}.` : ""}`);
    worker.stop();
    await worker.exited;
    shell.failed = stopping && wasRunning && worker.failed;
  }
  terminal.note("Stopped.");
}

/** What decides how the config loads, whether it exists yet or not. */
function settingsFiles(config: string): string[] {
  const names = [".env", ".env.local", "package.json", "tsconfig.json", "jsconfig.json"];
  const compiler = findCompilerConfig(dirname(config));
  return [
    config,
    ...[dirname(config), process.cwd()].flatMap((folder) => names.map((name) => join(folder, name))),
    ...(compiler === undefined ? [] : [compiler]),
  ];
}

class WorkerProcess {
  readonly exited: Promise<void>;
  loaded: string[] = [];
  /** How it ended, once it has. */
  end: string | undefined;
  failed = false;
  readonly #child = fork(process.argv[1] ?? "", process.argv.slice(2), { env: { ...process.env, [RELOADED]: "1" } });
  #cancelKill: (() => void) | undefined;

  constructor(
    private readonly killAfterMs: number,
    private readonly warn: (text: string) => void,
  ) {
    this.#child.on("message", (message: Partial<LoadedFiles> | null) => {
      this.loaded = message?.jobwardenLoaded ?? this.loaded;
    });
    this.exited = new Promise((resolve) => {
      const ended = (end: string, failed: boolean) => {
        Object.assign(this, { end, failed });
        this.#cancelKill?.();
        resolve();
      };
      this.#child.on("error", (error) => ended(error.message, true));
      // Ctrl-C ends one that has not yet begun to listen.
      this.#child.on("exit", (status, signal) => ended(signal ?? `status ${status}`, !!status || signal === "SIGKILL"));
    });
  }

  /** Lets its running jobs finish. */
  stop(): void {
    if (this.#cancelKill || this.end !== undefined) return;
    this.#cancelKill = after(this.killAfterMs, () => {
      this.warn("The worker does not stop, so it is killed. Look for a loop that blocks it.");
      this.kill();
    });
    this.hurry();
  }

  /** After `stop`, it hands its jobs back. */
  hurry(): void {
    // It fails only when the process is gone, which "exit" reports.
    if (this.#child.connected) this.#child.send(NEXT_STEP, () => {});
  }

  kill(): void {
    this.#child.kill("SIGKILL");
  }
}
