import type { IncomingMessage, request } from "node:http";
import { type HeaderReader, readRetryAfter } from "../../base/retry-after.js";
import { DeliveryError } from "../delivery.js";

// A channel's URL is a secret. Node's errors name the host and a reply may quote the path, so no message here repeats
// the URL, an error's text or a reply's body.

/** How to read the failures of one service. */
export interface Receiver {
  name: string;
  /** True for a status that lasts until a person changes something. */
  refuses(status: number): boolean;
  /** The advice is in our own words. The wait applies unless a header names one. */
  readReply?(status: number, body: string): { advice?: string | undefined; waitSeconds?: number | undefined };
}

/** In Standard Webhooks only 410 says to stop: any other answer may come from a receiver that is being deployed. */
const anyReceiver: Receiver = { name: "The receiver", refuses: (status) => status === 410 };

const MAX_REPLY_CHARS = 2_000;
const REPLY_WAIT_MS = 2_000;

/** Resolves on a 2xx answer. It uses `node:http` because fetch keeps its socket open and refuses credentials in a URL. */
export async function postJson(
  url: URL,
  headers: Record<string, string>,
  body: string,
  signal: AbortSignal,
  receiver = anyReceiver,
): Promise<void> {
  const request = requestFor(url);
  let response: IncomingMessage;
  try {
    response = await new Promise((resolve, reject) => {
      const allHeaders = { "user-agent": "jobwarden", "content-type": "application/json", ...headers };
      request(url, { method: "POST", headers: allHeaders, agent: false, signal }, resolve)
        .on("error", reject)
        .end(body);
    });
  } catch (error) {
    const { code, name } = error as NodeJS.ErrnoException;
    throw new DeliveryError(
      `The request failed (${code ?? name}). Check the channel's URL and that the receiver is up.`,
    );
  }
  const status = response.statusCode ?? 0;
  const accepted = status >= 200 && status < 300;
  // A success needs no more than its status, so a body of any size or slowness costs nothing.
  const reply = accepted || !receiver.readReply ? "" : await startOf(response);
  response.destroy();
  if (!accepted) throw failureOf(status, (name) => response.headers[name]?.toString(), receiver, reply);
}

export function failureOf(status: number, header: HeaderReader, receiver = anyReceiver, body = ""): DeliveryError {
  const { advice, waitSeconds } = receiver.readReply?.(status, body) ?? {};
  const redirect = status >= 300 && status < 400 && "Redirects are not followed; give the channel the final URL.";
  const message = [`${receiver.name} answered HTTP ${status}.`, advice ?? redirect].filter(Boolean).join(" ");
  if (receiver.refuses(status)) return new DeliveryError(message, null, true);
  return new DeliveryError(message, readRetryAfter(header, Date.now(), waitSeconds));
}

/** A 4xx that a later try does not mend. */
export function isClientError(status: number): boolean {
  return status >= 400 && status < 500 && status !== 408 && status !== 429;
}

/** What has arrived when the body ends, breaks off, grows long or stalls. The status is the failure in each case. */
function startOf(response: IncomingMessage): Promise<string> {
  return new Promise((resolve) => {
    let text = "";
    const finish = () => {
      clearTimeout(timer);
      resolve(text);
    };
    const timer = setTimeout(finish, REPLY_WAIT_MS);
    response.setEncoding("utf8").on("close", finish).on("error", finish);
    response.on("data", (chunk: string) => {
      text += chunk;
      if (text.length >= MAX_REPLY_CHARS) finish();
    });
  });
}

/** Not imported: from Node 22 on, importing `node:http` also loads all of fetch, which costs each process 9 MB. */
export function requestFor(url: URL): typeof request {
  return process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http").request;
}
