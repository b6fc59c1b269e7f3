import { isJson } from "../body.js";
import { Refusal } from "../refusal.js";

/** Goes by headers that a page cannot set, so it also holds under a host's own cookies and its CORS settings. */
export function refuseCrossSite(request: Request): void {
  if (isFromOwnPage(request)) return;
  throw new Refusal(
    "forbidden",
    "This request comes from another site's page. If it is the dashboard's own, have the proxy pass on the Host header.",
  );
}

/** For a browser that sends neither header: another site's page cannot send this type without asking first. */
export function requireJson(request: Request): void {
  if (!isJson(request)) throw new Refusal("unsupported-media-type", "Send the header Content-Type: application/json.");
}

function isFromOwnPage({ url, headers }: Request): boolean {
  const site = headers.get("Sec-Fetch-Site");
  if (site !== null) return site === "same-origin" || site === "none";
  // Browsers send that header only over HTTPS and to localhost.
  const origin = headers.get("Origin");
  if (origin === null) return true;
  const ownHosts = [new URL(url).host, headers.get("X-Forwarded-Host")];
  return URL.canParse(origin) && ownHosts.includes(new URL(origin).host);
}
