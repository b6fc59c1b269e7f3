import type { request } from "node:http";

/** Not imported: from Node 22 on, importing `node:http` also loads all of fetch, which costs each process 9 MB. */
export function requestFor(url: URL): typeof request {
  return process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http").request;
}
