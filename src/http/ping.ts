import { Hono } from "hono";
import { UsageError } from "../base/errors.js";
import { after } from "../base/loop.js";
import { isSameSecret } from "../base/secrets/compare.js";
import type { Monitors } from "../features/monitors/api.js";
import { isMonitorName, isUuid } from "../features/monitors/options.js";
import type { PingOptions } from "../features/monitors/ping.js";
import { PING_BUCKET } from "../features/monitors/ping-policy.js";
import { BodyTail, MAX_BODY_CHARS } from "../features/monitors/report.js";

/** A ping whose body never ends still counts, with what has come by then. */
const BODY_DEADLINE_MS = 10_000;

/** Healthchecks' ping protocol: its paths, statuses and bodies are what existing clients expect. */
export function pingRoutes(monitors: Pick<Monitors, "ping">, pingKey: string | undefined): Hono {
  return new Hono().all("/:path{.+}", async (c) => {
    c.header("Access-Control-Allow-Origin", "*");
    // A browser asks this before it sends the ping itself.
    if (c.req.method === "OPTIONS") return c.body(null, 204, { "Access-Control-Allow-Headers": "*" });

    const address = readAddress(c.req.param("path").split("/"), pingKey);
    const signal = address && readEnding(address.ending);
    if (!address || !signal) return c.text("not found", 404);
    const { monitor } = address;
    if ((signal.exitStatus ?? 0) > 255 || (typeof monitor === "string" && !isMonitorName(monitor))) {
      return c.text("invalid url format", 400);
    }
    const { rid, step, node, create } = c.req.query();
    if (rid !== undefined && !isUuid(rid)) return c.text("invalid uuid format", 400);

    const { outcome } = await monitors.ping(monitor, {
      ...signal,
      rid,
      step: step ?? node,
      body: await readTail(c.req.raw),
      secrets: pingKey ? [pingKey] : [],
      create: create === "1",
    });
    if (outcome === "not-found") return c.text("not found", 404);
    if (outcome === "limited") return c.text("rate limited", 429, { "Retry-After": `${PING_BUCKET.everyMs / 1000}` });
    c.header("Ping-Body-Limit", `${MAX_BODY_CHARS}`);
    return outcome === "created" ? c.text("Created", 201) : c.text("OK");
  });
}

export function readPingKey(key: unknown, what: string): string | undefined {
  if (key === undefined || (typeof key === "string" && /^[\w-]*$/.test(key))) return key || undefined;
  throw new UsageError(
    `${what} is part of a URL, so it may hold only letters, digits, "-" and "_". "openssl rand -hex 16" makes one.`,
  );
}

/** The key is tried first, because it may look like a uuid. */
function readAddress([head = "", ...rest]: string[], pingKey: string | undefined) {
  if (pingKey && isSameSecret(head, pingKey)) {
    const [name = "", ...ending] = rest;
    return /^[\w-]+$/.test(name) ? { monitor: name, ending } : null;
  }
  return isUuid(head) ? { monitor: { uuid: head }, ending: rest.length === 1 && rest[0] === "" ? [] : rest } : null;
}

function readEnding([ending, ...more]: string[]): Pick<PingOptions, "kind" | "exitStatus"> | null {
  if (ending === undefined) return { kind: "success" };
  if (more.length > 0) return null;
  if (ending === "start" || ending === "fail" || ending === "log") return { kind: ending };
  return /^\d+$/.test(ending) ? { exitStatus: Number(ending) } : null;
}

async function readTail({ body }: Request): Promise<string | undefined> {
  if (!body) return undefined;
  const tail = new BodyTail();
  const deadline = new AbortController();
  const cancel = after(BODY_DEADLINE_MS, () => deadline.abort());
  const sink = new WritableStream<Uint8Array>({ write: (chunk) => tail.add(chunk) });
  const whole = await body.pipeTo(sink, { signal: deadline.signal, preventCancel: true }).then(
    () => true,
    () => false,
  );
  cancel();
  return whole ? tail.text() : `${tail.text()}\n[the body broke off here]`;
}
