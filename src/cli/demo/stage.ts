import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { alertText } from "../../alerts/channels/standard-error.js";
import type { Alert } from "../../alerts/message.js";
import { JobwardenError } from "../../base/errors.js";
import { generateKey } from "../../base/secrets/seal.js";
import { type Config, createWarden, type Warden, webhook } from "../../index.js";
import type { Terminal } from "../output/terminal.js";

/** Tells what an earlier demo left in a database from an application's jobs. */
export const DEMO_JOB_PREFIX = "demo-";

export const ACCOUNTS = "acme birch cedar delta ember fjord grove heron iris juno kiln lotus".split(" ");

const LONGEST_WAIT_MS = 20_000;

/** A warden that runs on a stage, and the alerts that its webhook channel has delivered. */
export interface Engine {
  stage: Stage;
  warden: Warden;
  alerts: Alert[];
}

/** What a story is played with: a running engine, loopback servers, a narrator and checks. */
export class Stage {
  readonly checks: { what: string; expected: unknown; actual: unknown; ok: boolean }[] = [];
  /** Undefined with --json, which prints the checks alone. */
  readonly #terminal: Terminal | undefined;
  readonly #database: string;
  readonly #cleanUps: (() => unknown)[] = [];
  #scenes = 0;

  constructor(terminal: Terminal | undefined, database: string) {
    this.#terminal = terminal;
    this.#database = database;
  }

  async play(story: (stage: Stage) => Promise<void>): Promise<void> {
    try {
      await story(this);
    } finally {
      for (const cleanUp of this.#cleanUps.splice(0)) await cleanUp();
    }
  }

  async startEngine(jobs: Config["jobs"]): Promise<Engine> {
    const alerts: Alert[] = [];
    const url = await this.serve<Alert>((alert) => {
      alerts.push(alert);
      return 204;
    });
    const warden = createWarden({
      database: this.#database,
      environment: "demo",
      jobs,
      alerts: { channels: { team: webhook({ url }) }, groupWait: "3s" },
      checkEvery: "250ms",
      workerTimeout: "6s",
      logger: false,
      encryptionKeys: [generateKey()],
    });
    this.#cleanUps.unshift(() => warden.close());
    await warden.startWorker({ concurrency: 12 });
    return { stage: this, warden, alerts };
  }

  /** A loopback server that answers each JSON request with a status. Gives its URL. */
  async serve<Body>(statusFor: (body: Body) => number): Promise<string> {
    // Not imported: every command loads this file, and from Node 22 on that import costs 9 MB.
    const server = process.getBuiltinModule("node:http").createServer((request, response) => {
      json(request).then(
        (body) => response.writeHead(statusFor(body as Body)).end(),
        () => response.writeHead(400).end(),
      );
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.#cleanUps.unshift(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  /** Polls until the condition gives something. `what` finishes the sentence "Waiting for …". */
  until<T>(
    what: string,
    condition: () => Promise<T | false | undefined> | T | false | undefined,
    longestMs = LONGEST_WAIT_MS,
  ): Promise<T> {
    const poll = async (): Promise<T> => {
      for (const deadline = performance.now() + longestMs; performance.now() < deadline; await sleep(50)) {
        const value = await condition();
        if (value !== false && value !== undefined) return value;
      }
      throw new JobwardenError(`The demo waited ${longestMs / 1000} s in vain for ${what}.`);
    };
    return this.#terminal?.withProgress(`   Waiting for ${what}`, poll) ?? poll();
  }

  /** The job, once it has ended. */
  untilEnded(what: string, warden: Warden, id: string) {
    return this.until(what, async () => {
      const job = await warden.getJob(id);
      return job?.endedAt ? job : undefined;
    });
  }

  check(what: string, actual: unknown, expected: unknown): void {
    const ok = isDeepStrictEqual(actual, expected);
    this.checks.push({ what, expected, actual, ok });
    const text = ok ? what : `${what}: expected ${JSON.stringify(expected)}, got ${JSON.stringify(actual)}`;
    this.#terminal?.paragraph(text, ok ? { text: "   ✓ ", tone: "green" } : { text: "   ✗ ", tone: "red" });
  }

  title(text: string): void {
    this.#terminal?.line({ text, tone: "bold" });
  }

  scene(text: string): void {
    this.#scenes++;
    this.#terminal?.heading(`${this.#scenes}. ${text}`);
  }

  say(text: string): void {
    this.#terminal?.paragraph(text, this.#scenes > 0 ? "   " : "");
  }

  /** Shows a command with what it prints. */
  command(words: string, print: (terminal: Terminal) => void): void {
    this.#quote((terminal) => {
      terminal.line({ text: `$ jobwarden ${words}`, tone: "cyan" });
      print(terminal);
    });
  }

  showAlert(alert: Alert): void {
    const [heading = "", ...facts] = alertText(alert, null).trimEnd().split("\n");
    this.#quote((terminal) => {
      terminal.paragraph(heading, "", alert.type === "incident.resolved" ? "green" : "yellow");
      for (const fact of facts) {
        const label = /^[^:]*: +/.exec(fact)?.[0] ?? "";
        terminal.paragraph(fact.slice(label.length), { text: label, tone: "dim" });
      }
    });
  }

  #quote(print: (terminal: Terminal) => void): void {
    const terminal = this.#terminal;
    terminal?.line();
    terminal?.withMargin("   │ ", () => print(terminal));
    terminal?.line();
  }
}
