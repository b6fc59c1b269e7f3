import { gzipSync } from "node:zlib";
import { type Handler, Hono } from "hono";
import * as page from "./page.generated.js";

const SCRIPT = "text/javascript; charset=utf-8";
const STYLE = "text/css; charset=utf-8";
const ICON = "image/svg+xml";

/** The dashboard's one document and what it loads. Its URLs are relative, so its own must end in a slash. */
export function pageRoutes(): Hono {
  return new Hono()
    .get("/", (c) => c.html(page.appDocument))
    .get("/assets/app.js", asset(page.appScript, SCRIPT))
    .get("/assets/app.css", asset(page.appStyle, STYLE))
    .get("/assets/icon.svg", asset(page.icon, ICON));
}

/** The login page and what it loads. Anyone may ask for these, so they hold no data. */
export function loginPageRoutes(): Hono {
  return new Hono()
    .get("/login", (c) => c.html(page.loginDocument))
    .get("/login/login.js", asset(page.loginScript, SCRIPT))
    .get("/login/login.css", asset(page.loginStyle, STYLE))
    .get("/login/icon.svg", asset(page.icon, ICON));
}

function asset(text: string, type: string): Handler {
  let gzipped: Uint8Array<ArrayBuffer> | undefined;
  return (c) => {
    c.header("Content-Type", type);
    c.header("Vary", "Accept-Encoding");
    // During a deploy, an old server can be asked for the new version, and its answer must not be kept.
    if (c.req.query("v") === page.version) c.header("Cache-Control", "private, max-age=31536000, immutable");
    if (!/\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/.test(c.req.header("Accept-Encoding") ?? "")) return c.body(text);
    gzipped ??= new Uint8Array(gzipSync(text));
    return c.body(gzipped, 200, { "Content-Encoding": "gzip" });
  };
}
