import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { Command } from "commander";
import { JobwardenError, UsageError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { Warden } from "../../index.js";
import { after } from "../../worker/loop.js";
import { examples, integer, notEmpty } from "../flags.js";
import { runUntilSignal } from "../long-running.js";
import type { Shell } from "../shell.js";

interface ServeFlags {
  port: number;
  host: string;
}

/** How long the requests under way get at a stop. */
const STOP_GRACE_MS = 5_000;

export function addServe(program: Command, shell: Shell): void {
  program
    .command("serve")
    .summary("take monitors' pings over HTTP, with a watchdog")
    .description(
      "Answer /ping/… and /healthz, and run a watchdog, until SIGTERM or Ctrl-C. It listens even while it waits for " +
        "the database. With JOBWARDEN_PING_KEY set, a monitor can also be pinged at /ping/KEY/NAME.",
    )
    .option("--port <n>", "the port, or 0 for a free one", integer("--port", 0, 65_535), 8480)
    .option("--host <address>", "the address to listen on; 0.0.0.0 for every network", notEmpty("--host"), "127.0.0.1")
    .addHelpText("after", examples("serve", "serve --host 0.0.0.0 --port 8080"))
    .action((flags: ServeFlags) => {
      let listening: Server | undefined;
      return runUntilSignal(shell, "definitions", async (warden, logger) => {
        const server = listening ?? (await listen(warden, logger, flags));
        if (!listening) shell.terminal.note(`Listening on ${urlOf(server)}`);
        listening = server;
        await warden.startWatchdog();
        return { announcement: "The watchdog is running.", stop: (hurried) => close(server, hurried) };
      });
    });
}

async function listen(warden: Warden, logger: Logger, { port, host }: ServeFlags): Promise<Server> {
  // Loaded on use, so that no other command pays for it.
  const [{ getRequestListener }, { createHandler }] = await Promise.all([
    import("@hono/node-server"),
    import("../../http/handler.js"),
  ]);
  const handler = createHandler(warden, { logger, pingKey: readPingKey(process.env.JOBWARDEN_PING_KEY) });
  // The config's own code runs in this process, and must find the usual Request and Response.
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const way = code === "EADDRINUSE" ? "Another process has it; give another --port." : "Check --host and --port.";
    throw new JobwardenError(`Could not listen on port ${port} of ${host} (${code}). ${way}`, { cause });
  }
  return server;
}

function readPingKey(key: string | undefined): string | undefined {
  if (!key || /^[\w-]+$/.test(key)) return key || undefined;
  throw new UsageError(
    'JOBWARDEN_PING_KEY is part of a URL, so it may hold only letters, digits, "-" and "_". "openssl rand -hex 16" makes one.',
  );
}

function urlOf(server: Server): string {
  const { address, family, port } = server.address() as AddressInfo;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}

async function close(server: Server, hurried: Promise<unknown>): Promise<void> {
  const cancel = after(STOP_GRACE_MS, () => server.closeAllConnections());
  await Promise.race([once(server.close(), "close"), hurried]);
  cancel();
}
