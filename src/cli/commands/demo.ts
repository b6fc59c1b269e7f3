import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UsageError } from "../../base/errors.js";
import { createWarden } from "../../index.js";
import type { Command } from "../command.js";
import { hungReport } from "../demo/hung-report.js";
import { showDashboard } from "../demo/live-dashboard.js";
import { mailOutage } from "../demo/mail-outage.js";
import { DEMO_JOB_PREFIX, Stage, type Story } from "../demo/stage.js";
import { onStopSignals } from "../long-running.js";
import type { Shell } from "../shell.js";

const STORIES: readonly Story[] = [mailOutage, hungReport];

export function addDemo(program: Command, shell: Shell): void {
  program
    .command("demo")
    .summary("watch jobs fail, raise an alert and recover, then try the dashboard")
    .description(
      "Play an outage and a hung job on the real engine, and check every count. On a terminal it then opens the " +
        "dashboard on live sample work, until Ctrl-C. It uses temporary SQLite files and servers of its own on this " +
        "machine, and reads no config.\n\n" +
        "With --database the stories use that one, which must be empty. So does --dashboard, and leaves its jobs there.",
    )
    .option("--dashboard", "go straight to the dashboard, also without a terminal")
    .option("--no-dashboard", "exit after the stories, also on a terminal")
    .examples("demo", "demo --dashboard", "demo --database postgres://localhost/scratch")
    .action(({ dashboard }: { dashboard?: boolean }) => demo(shell, dashboard));
}

async function demo(shell: Shell, dashboard: boolean | undefined): Promise<void> {
  const given = shell.database;
  const { json } = shell.flags;
  if (given !== undefined) await refuseIfInUse(given);
  let onSignal = (): void => process.exit(1);
  onStopSignals(() => onSignal());
  const untilSignal = () =>
    new Promise<void>((resolve) => {
      onSignal = resolve;
    });
  if (dashboard) return showDashboard(shell, given ?? temporaryDatabase(), untilSignal);

  await playStories(shell);
  // CI systems often give a command a terminal, and nobody is there to end it.
  const watched = process.stdin.isTTY && process.stdout.isTTY && !json && !process.env.CI;
  if (dashboard === false || !watched || shell.failed) return;
  shell.terminal.line();
  await showDashboard(shell, temporaryDatabase(), untilSignal);
}

async function playStories(shell: Shell): Promise<void> {
  const given = shell.database;
  const { json } = shell.flags;
  const stage = new Stage(json ? undefined : shell.terminal, given ?? temporaryDatabase());
  stage.title("jobwarden demo");
  stage.say(
    `The real engine runs here, on ${given ? "your database" : "a temporary SQLite file"}. Only the waits are shorter.`,
  );
  for (const story of STORIES) await stage.play(story);

  const { checks } = stage;
  const failed = checks.filter(({ ok }) => !ok).length;
  shell.failed = failed > 0;
  shell.print({ ok: failed === 0, checks }, (terminal) => {
    terminal.line();
    if (failed > 0) terminal.line({ text: `${failed} of ${checks.length} checks failed.`, tone: "red" });
    else
      terminal.line(
        { text: `All ${checks.length} checks passed.`, tone: "green" },
        " To start your own: npx jobwarden init",
      );
  });
}

function temporaryDatabase(): string {
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-demo-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return `sqlite:${join(folder, "demo.db")}`;
}

/** The demo's worker publishes its settings and runs a watchdog, which would take over an application's alerts. */
async function refuseIfInUse(database: string): Promise<void> {
  const warden = createWarden({ database, logger: false });
  const { jobTypes, workers } = await warden.status().finally(() => warden.close());
  const hasJobs = jobTypes.some(
    ({ name, waiting, running, deadLetters }) =>
      !name.startsWith(DEMO_JOB_PREFIX) || waiting + running + deadLetters > 0,
  );
  if (!hasJobs && !workers.some(({ live }) => live)) return;
  throw new UsageError(
    "This database already has jobs or workers, and the demo would disturb their alerts. Give an empty one, or leave out --database.",
  );
}
