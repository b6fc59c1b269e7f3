import { spawn } from "node:child_process";
import { readLogger } from "../../base/default-logger.js";
import type { Shell } from "../shell.js";
import { startSample } from "./sample.js";
import { Stage } from "./stage.js";

const TRY = [
  "12 welcome mails died of a revoked API key, which has been mended since. Requeue them.",
  "A report hangs, and the stock count misses its runs behind it. Restart the report.",
  "2 webhooks go to an endpoint that is gone. Dismiss them, or requeue with a canary and see it die again.",
];

/** Serves the dashboard on the sample, on loopback, until a signal. */
export async function showDashboard(shell: Shell, database: string, untilSignal: () => Promise<void>): Promise<void> {
  const { terminal, flags } = shell;
  // Loaded on use, so that no other command pays for it.
  const { startServer } = await import("../../http/server.js");
  const logger = readLogger(undefined);
  const stage = new Stage(flags.json ? undefined : terminal, database);
  stage.title("The dashboard");
  stage.say("A small shop's jobs run live on the real engine. Only the past week in the charts is made up.");

  const sample = await startSample(database, logger);
  try {
    await stage.until("things to go wrong", sample.isReady, 60_000);
    const server = await startServer(sample.warden, { logger, host: "127.0.0.1", port: 0 });
    const link = server.loginLink ?? server.url;
    shell.print({ url: server.url, link }, () => {
      terminal.line();
      for (const text of TRY) terminal.paragraph(text, "  • ");
      terminal.line();
      terminal.line("This link logs you in, once. Ctrl-C ends the demo.");
      terminal.line({ text: link, tone: "cyan" });
    });
    if (process.stdout.isTTY) openBrowser(link, () => terminal.note("No browser would open, so use the link."));
    await untilSignal();
    await server.close();
  } finally {
    await sample.stop();
  }
}

/** The system's command for opening a link, or null where nobody would see the window. */
export function openerFor(platform: NodeJS.Platform, env: NodeJS.ProcessEnv): string | null {
  if (env.CI || env.BROWSER === "none") return null;
  if (platform === "darwin") return env.SSH_CONNECTION ? null : "open";
  if (platform === "win32") return env.SSH_CONNECTION ? null : "rundll32 url.dll,FileProtocolHandler";
  return env.DISPLAY || env.WAYLAND_DISPLAY ? "xdg-open" : null;
}

/** Does not wait for the browser, which Ctrl-C here must not close either. */
function openBrowser(url: string, onFailure: () => void): void {
  const [program, ...args] = openerFor(process.platform, process.env)?.split(" ") ?? [];
  if (!program) return;
  spawn(program, [...args, url], { stdio: "ignore", detached: true })
    .once("error", onFailure)
    .once("exit", (status) => status !== 0 && onFailure())
    .unref();
}
