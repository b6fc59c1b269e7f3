import type { JobwardenErrorCode } from "../../base/error-codes.js";
import { brand, UsageError } from "../../base/errors.js";
import { abandon } from "../../base/promises.js";
import { causesOf, isObject, read } from "./classify/thrown.js";

const maxBodyBytes = 16_384;
const maxBodyWaitMs = 2_000;

/** A registered symbol, so that every copy of the package reads it. */
const pendingBody = Symbol.for("jobwarden.pendingBody");

interface Chunks {
  next(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  /** Gives up the rest of the body, which frees its connection. */
  release(): void;
}

/** A response that was not 2xx. Its status and headers decide whether and when the job is retried. */
export class HttpError extends Error {
  static {
    brand(HttpError, "HttpError");
  }
  override name = "HttpError";
  /** Always `"http-error"`. `status` says more. */
  readonly code: JobwardenErrorCode = "http-error";
  readonly status: number;
  declare readonly headers: Headers;

  constructor(response: Pick<Response, "status" | "headers" | "url">) {
    // Only the origin: a webhook's path or query is often its secret.
    const from = URL.canParse(response.url) ? ` from ${new URL(response.url).origin}` : "";
    const moved = [301, 302, 303, 307, 308].includes(response.status);
    super(`HTTP ${response.status}${from}${moved ? ", a redirect that was not followed. Use the new address" : ""}`);
    this.status = response.status;
    // Not enumerable, so that logging the error prints neither cookies nor the path.
    Object.defineProperty(this, "headers", { value: response.headers });
    Object.defineProperty(this, "url", { value: response.url });
  }
}

/**
 * Returns a 2xx response and throws an `HttpError` for any other, which `fetch` does not do by itself.
 * It throws synchronously, so it works with or without `await`. The job's error gets the start of the body, scrubbed.
 *
 * @example
 * const user = await assertOk(await fetch(url)).json();
 */
export function assertOk<T extends Pick<Response, "ok" | "status" | "headers" | "url">>(response: T): T {
  if (typeof response?.status !== "number") {
    // Nobody else holds the forgotten promise, and its rejection would end the process.
    abandon(response);
    throw new UsageError("assertOk needs a fetch response. Write assertOk(await fetch(url)).");
  }
  if (response.ok) return response;
  throw errorForResponse(response, "body" in response ? response.body : undefined);
}

/** The error for a failed response. It reads the start of the body and lets go of the rest, with its connection. */
export function errorForResponse(response: Pick<Response, "status" | "headers" | "url">, body: unknown): HttpError {
  const error = new HttpError(response);
  attachBody(error, body);
  return error;
}

/**
 * Puts the start of a body on the error as `body`: at once if it is at hand, and later if it is a stream. It holds the
 * provider's reason, but may arrive after `assertOk` has thrown.
 */
function attachBody(error: Error, body: unknown): void {
  // Not enumerable, so that logging the error does not print text that has not been scrubbed.
  const keep = (value: unknown) => void Object.defineProperty(error, "body", { value, configurable: true });
  if (typeof read(body, "getReader") !== "function" && typeof read(body, "pipe") !== "function") {
    keep(body);
    return;
  }
  const chunks = chunksOf(body);
  if (chunks) Object.defineProperty(error, pendingBody, { value: startOf(chunks).then(keep) });
}

/**
 * Resolves once every response among an error and its causes has the start of its body, which takes two seconds at
 * most. It never rejects. It is undefined when there is nothing to wait for.
 */
export function detailsOf(thrown: unknown): Promise<void> | undefined {
  const pending = [thrown, ...causesOf(thrown)].map((error) => read(error, pendingBody)).filter(isObject);
  return pending.length === 0 ? undefined : Promise.allSettled(pending).then(() => {});
}

/** Reads a web stream or one of Node's. One that the handler is reading itself is left to it. */
function chunksOf(stream: unknown): Chunks | undefined {
  if (read(stream, "locked") === true || read(stream, "readableFlowing") === true) return undefined;
  if (typeof read(stream, "getReader") === "function") {
    const reader = (stream as ReadableStream<unknown>).getReader();
    return { next: () => reader.read(), release: () => void reader.cancel().catch(() => {}) };
  }
  if (typeof read(stream, Symbol.asyncIterator) !== "function") return undefined;
  const readable = stream as AsyncIterable<unknown> & { destroy(): void };
  const iterator = readable[Symbol.asyncIterator]();
  return { next: () => iterator.next(), release: () => readable.destroy() };
}

async function startOf(chunks: Chunks): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  let bytes = 0;
  let cutShort = false;
  const timer = setTimeout(() => {
    cutShort = true;
    chunks.release();
  }, maxBodyWaitMs);
  try {
    for (let chunk = await chunks.next(); !chunk.done; chunk = await chunks.next()) {
      const part = typeof chunk.value === "string" ? Buffer.from(chunk.value) : (chunk.value as Uint8Array);
      text += decoder.decode(part.subarray(0, maxBodyBytes - bytes), { stream: true });
      // An empty chunk counts too, so that a stream of nothing else ends.
      bytes += Math.max(part.length, 1);
      if (bytes < maxBodyBytes) continue;
      cutShort = true;
      break;
    }
  } catch {
    // The status is the failure to report. A body that breaks off only says less about it.
    cutShort = true;
  }
  clearTimeout(timer);
  chunks.release();
  // The last word may be half of a secret, which scrubbing would not recognise.
  return cutShort ? `${text.slice(0, Math.max(text.lastIndexOf(" "), text.lastIndexOf(","), 0))}…` : text;
}
