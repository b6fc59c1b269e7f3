import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { causeLabel, describeFailure, type FailureOptions } from "../../../src/engine/job/failure.js";
import type { Failure } from "../../../src/engine/job/job-error.js";

export function failureFor(thrown: unknown, options: Partial<FailureOptions> = {}): Failure {
  return describeFailure(thrown, { secretValues: [], step: null, now: Date.now(), ...options });
}

export async function thrownBy(call: () => unknown): Promise<unknown> {
  try {
    await call();
  } catch (error) {
    return error;
  }
  throw new Error("The call was expected to fail, but succeeded.");
}

export async function failureOf(call: () => unknown): Promise<Failure> {
  return failureFor(await thrownBy(call));
}

/** A failure in one line, such as "transient timeout (HTTP 504), effect unknown". */
export function summary({ error, retryAfterMs, overload, effectUnknown }: Failure): string {
  const wait = retryAfterMs !== null && `wait ${retryAfterMs}`;
  const parts = [`${error.kind} ${causeLabel(error)}`, wait, overload && "overload", effectUnknown && "effect unknown"];
  return parts.filter(Boolean).join(", ");
}

export async function summaryOf(call: () => unknown): Promise<string> {
  return summary(await failureOf(call));
}

/** A loopback server below HTTP, for replies that break the protocol. Resolves with its port. */
export async function startTcp(onRequest: (socket: Socket) => void): Promise<number> {
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket);
    socket.on("error", () => {}).once("data", () => onRequest(socket));
  });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

export const silentPort = () => startTcp(() => {});
export const resettingPort = () => startTcp((socket) => socket.resetAndDestroy());

/** A loopback port that refuses connections. A connection of ours starts from it, so that no server can take it. */
export async function closedPort(): Promise<number> {
  const holder = connect({ host: "127.0.0.1", port: await silentPort(), localAddress: "127.0.0.1" });
  onTestFinished(() => void holder.destroy());
  await once(holder, "connect");
  return holder.localPort as number;
}

export const loopback = (port: number) => `http://127.0.0.1:${port}`;
