// A failed response's body holds the provider's reason, but it arrives after `assertOk` has thrown.
import { causesOf, isObject, read } from "./classify/thrown.js";

const maxBodyBytes = 16_384;
const maxBodyWaitMs = 2_000;
const maxCausesSearched = 20;

/** A registered symbol, so that every copy of the package reads it. */
const pendingBody = Symbol.for("jobwarden.pendingBody");

interface Chunks {
  next(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  /** Gives up the rest of the body, which frees its connection. */
  release(): void;
}

/** Puts the start of a body on the error as `body`: at once if it is at hand, and later if it is a stream. */
export function attachBody(error: Error, body: unknown): void {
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
  const pending = [thrown, ...causesOf(thrown, maxCausesSearched)]
    .map((error) => read(error, pendingBody))
    .filter(isObject);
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
