import { onTestFinished } from "vitest";
import { silentLogger } from "../../src/base/logger.js";
import { startServer } from "../../src/http/server.js";
import { defineJob } from "../../src/index.js";
import { openWarden } from "../engine/wardens.js";

export const tokens = {
  operator: { name: "dana", role: "operator", token: "operator-plum-7731" },
  viewer: { name: "vic", role: "viewer", token: "viewer-quince-4410" },
  enqueue: { name: "shop", role: "enqueue", token: "enqueue-fig-902113" },
};

export const bearer = (role) => ({ authorization: `Bearer ${tokens[role].token}` });

/** Requests to one URL. An object is sent as JSON, and text as it is. */
export function clientOf(url: string, defaults = {}) {
  async function send(method, path, body = undefined, headers = {}) {
    const response = await fetch(url + path, {
      method,
      redirect: "manual",
      headers: { ...(method === "POST" && { "content-type": "application/json" }), ...defaults, ...headers },
      body: typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body,
    });
    const text = await response.text();
    const isJson = text && response.headers.get("content-type")?.startsWith("application/json");
    return { status: response.status, headers: response.headers, text, json: isJson ? JSON.parse(text) : undefined };
  }
  return {
    send,
    get: (path, headers = {}) => send("GET", path, undefined, headers),
    post: (path, body = {}, headers = {}) => send("POST", path, body, headers),
  };
}

export async function serve(warden, options = {}) {
  const server = await startServer(warden, {
    logger: silentLogger,
    host: "127.0.0.1",
    port: 0,
    tokens: Object.values(tokens),
    ...options,
  });
  onTestFinished(() => server.close(Promise.resolve()));
  const as = (role) => clientOf(server.url, bearer(role));
  return { ...server, as, api: as("operator"), stranger: clientOf(server.url) };
}

/** A server over a warden with the job "mail", which dies for as long as `provider.down` has a text. */
export async function openScene(store, config = {}) {
  const provider = { down: "", hold: undefined };
  const mail = defineJob({
    name: "mail",
    async run(input) {
      await provider.hold;
      if (provider.down) throw Object.assign(new Error(provider.down), { status: input?.status ?? 401 });
    },
  });
  const database = await store.create();
  const warden = openWarden(database, { jobs: [mail], ...config });
  return {
    ...(await serve(warden)),
    warden,
    database,
    provider,
    /** Needs a worker. */
    async kill(inputs) {
      provider.down ||= "key expired";
      const ids = (await warden.enqueueMany(mail, inputs)).map((job) => job.id);
      for (const id of ids) await warden.reached(id, "dead");
      return ids;
    },
  };
}

export const idsOf = (items) => items.map((item) => item.id);

/** Every item of a list, a page at a time. `between` runs after each page. */
export async function walk(api, path, limit, between = async () => {}) {
  const items = [];
  for (let cursor = ""; cursor !== null; await between()) {
    const { json } = await api.get(`${path}${path.includes("?") ? "&" : "?"}limit=${limit}${cursor}`);
    items.push(...json.items);
    cursor = json.next && `&cursor=${json.next}`;
  }
  return items;
}
