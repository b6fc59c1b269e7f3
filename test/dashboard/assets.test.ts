import { gunzipSync } from "node:zlib";
import { expect, inject, test } from "vitest";
import { pageRoutes } from "../../src/http/dashboard.js";
import { appDocument, appScript, loginDocument, version } from "../../src/http/page.generated.js";

const routes = pageRoutes();

test("the page's script is sent in under 150 kB", async () => {
  expect(inject("pageError")).toBeUndefined();
  const response = await routes.request("/assets/app.js", { headers: { "accept-encoding": "gzip, br" } });
  const sent = Buffer.from(await response.arrayBuffer());

  expect(sent.length).toBeLessThan(150_000);
  expect(gunzipSync(sent).toString()).toBe(appScript);
});

test("a browser may keep an asset only under the version that it belongs to", async () => {
  const keeping = async (query) => (await routes.request(`/assets/app.css${query}`)).headers.get("cache-control");

  expect(await keeping(`?v=${version}`)).toContain("immutable");
  expect(await keeping("?v=another")).toBeNull();
});

test("the documents have only relative URLs, so that they work under any path", () => {
  const urls = [...(appDocument + loginDocument).matchAll(/(?:href|src)="([^"]*)"/g)].map(([, url]) => url);

  expect(urls).not.toEqual([]);
  expect(urls.filter((url) => !/^(assets|login)\//.test(url))).toEqual([]);
});
