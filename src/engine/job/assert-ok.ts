import { brand, UsageError } from "../../base/errors.js";
import { abandon } from "../../base/promises.js";
import { attachBody } from "./response-body.js";

/** A response that was not 2xx. Its status and headers decide whether and when the job is retried. */
export class HttpError extends Error {
  static {
    brand(HttpError, "HttpError");
  }
  override name = "HttpError";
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
