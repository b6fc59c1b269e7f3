import { once } from "node:events";
import { serve as serveHono } from "@hono/node-server";
import express from "express";
import fastify from "fastify";
import { Hono } from "hono";
import { describe, expect, onTestFinished, test } from "vitest";
import { createHandler, toFastifyPlugin, toNodeHandler } from "../../src/http/index.js";
import { describeSqlite } from "../support/databases.js";
import { bearer, clientOf, openScene, tokens } from "./scene.js";

const basePath = "/admin/jobs";
const UUID = "5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278";
const userOf = (cookie) => (cookie === "user=ada" ? { name: "ada", role: "operator" } : null);

async function listening(server) {
  onTestFinished(() => server.close().closeAllConnections());
  if (!server.listening) await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

function inExpress(handler, ...parsers) {
  const logIn = (req, _res, next) => next(void Object.assign(req, { user: userOf(req.headers.cookie) }));
  const app = express().use(logIn, ...parsers);
  return listening(app.use(basePath, toNodeHandler(handler)).listen(0, "127.0.0.1"));
}

const hosts = {
  Express: inExpress,
  "Express after its body parsers": (handler) =>
    inExpress(handler, express.json(), express.urlencoded(), express.text()),
  async Fastify(handler) {
    const app = fastify();
    app.addHook("preHandler", async (request) => {
      request.user = userOf(request.headers.cookie);
    });
    await app.register(toFastifyPlugin(handler), { prefix: basePath }).listen({ port: 0, host: "127.0.0.1" });
    return await listening(app.server);
  },
  Hono(handler) {
    const app = new Hono().all(`${basePath}/*`, (c) => handler(c.req.raw, { user: userOf(c.req.header("cookie")) }));
    return listening(serveHono({ fetch: app.fetch, port: 0, hostname: "127.0.0.1", overrideGlobalObjects: false }));
  },
};

describeSqlite("a mounted handler", (store) => {
  describe.each(Object.entries(hosts))("in %s", (_name, mount) => {
    async function open() {
      const { warden } = await openScene(store, { monitors: { backup: { every: "1d", uuid: UUID } } });
      const options = { basePath, tokens: [tokens.enqueue], authorize: (_request, host) => host.user };
      const url = (await mount(createHandler(warden, options))) + basePath;
      return { warden, url, ada: clientOf(url, { cookie: "user=ada" }), stranger: clientOf(url) };
    }

    test("it serves the page and the API to the host's user, and audits their name", async () => {
      const { warden, url, ada } = await open();
      const page = await fetch(url, { headers: { cookie: "user=ada" } });
      expect([page.url, page.headers.get("content-type")]).toEqual([`${url}/index.html`, "text/html; charset=UTF-8"]);
      for (const path of ["/", "/assets/app.js", "/metrics"]) expect((await ada.get(path)).status).toBe(200);
      expect((await ada.post("/api/limits/pause", { job: "mail", reason: "é😀" })).status).toBe(200);
      expect((await ada.get("/api/audit?limit=1")).json.items).toMatchObject([{ by: "ada", reason: "é😀" }]);
      expect((await ada.post("/api/limits/resume", { all: true }, { origin: "http://127.0.0.1:1" })).status).toBe(403);
      const form = { "content-type": "application/x-www-form-urlencoded" };
      expect((await ada.post("/api/limits/resume", "job=mail", form)).status).toBe(415);
      expect(await warden.audit()).toHaveLength(1);
    });

    test("a stranger can only ping, and a token enqueues no number that would be rounded", async () => {
      const { warden, stranger } = await open();
      for (const path of ["/", "/login", "/api/jobs", "/metrics"]) expect((await stranger.get(path)).status).toBe(401);
      for (const type of ["text/plain", "application/x-www-form-urlencoded", "application/octet-stream"]) {
        await stranger.post(`/ping/${UUID}/fail`, `full ${type}`, { "content-type": type });
        expect((await warden.monitors.get("backup")).pings[0].body).toBe(`full ${type}`);
      }
      const enqueue = (input) => stranger.post("/api/jobs", `{"name":"mail","input":${input}}`, bearer("enqueue"));
      expect((await enqueue("[9007199254740993]")).json.error.message).toContain("as a string");
      expect((await enqueue("[9007199254740991, 0.1]")).status).toBe(201);
      expect(await warden.jobs.list()).toMatchObject([{ input: [9007199254740991, 0.1] }]);
    });
  });

  test("it cannot be made without authorize, or with a short token", async () => {
    const { warden } = await openScene(store);
    expect(() => createHandler(warden)).toThrow("needs authorize");
    expect(() => createHandler(warden, { tokens: [tokens.viewer] })).toThrow("needs authorize");
    const short = [{ ...tokens.viewer, token: "short" }];
    expect(() => createHandler(warden, { authorize: () => null, tokens: short })).toThrow("at least 16");
  });

  test("the host's redirect is for the page, and the API answers 401", async () => {
    const { warden } = await openScene(store);
    const handler = createHandler(warden, { authorize: ({ url }) => Response.redirect(new URL("/sign-in", url)) });
    expect((await handler(new Request("http://127.0.0.1/"))).headers.get("location")).toBe("http://127.0.0.1/sign-in");
    expect((await handler(new Request("http://127.0.0.1/api/jobs"))).status).toBe(401);
  });

  test("an authorize that throws or names no role lets nobody in, and only the log says why", async () => {
    const { warden } = await openScene(store);
    const lines = [];
    const log = (_fields, message) => lines.push(message);
    for (const authorize of [
      () => Promise.reject(new Error("no session table")),
      () => true,
      () => ({ name: "ada" }),
    ]) {
      const handler = createHandler(warden, { authorize, logger: { debug: log, info: log, warn: log, error: log } });
      const response = await handler(new Request("http://127.0.0.1/api/jobs"));
      expect([response.status, await response.text()]).toEqual([500, expect.not.stringContaining("session")]);
    }
    expect(lines).toEqual(
      ["no session table", "name must be", "role must be"].map((part) => expect.stringContaining(part)),
    );
  });
});
