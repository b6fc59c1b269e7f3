import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { DeliveryError } from "../../core/delivery.js";
import { readRetryAfter } from "../../core/retry-after.js";

// A channel's URL is a secret. Node's errors name the host and a reply may quote the path, so no message here repeats
// the URL, an error's text or a reply's body.

/** Resolves on a 2xx answer. It uses `node:http` because fetch keeps its socket open and refuses credentials in a URL. */
export async function postJson(
  url: URL,
  headers: Record<string, string>,
  body: string,
  signal: AbortSignal,
): Promise<void> {
  const request = url.protocol === "https:" ? httpsRequest : httpRequest;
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
  // The status says it all, so a body of any size or slowness costs nothing.
  response.destroy();

  const status = response.statusCode ?? 0;
  if (status >= 200 && status < 300) return;
  const advice = status >= 300 && status < 400 ? " Redirects are not followed; give the channel the final URL." : "";
  const retryAfterMs = readRetryAfter((name) => response.headers[name]?.toString(), Date.now());
  throw new DeliveryError(`The receiver answered HTTP ${status}.${advice}`, retryAfterMs);
}
