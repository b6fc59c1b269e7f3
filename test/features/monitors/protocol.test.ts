import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { describeStores } from "../../support/databases.js";
import { openMonitors, PING_KEY, UUID } from "./scene.js";

const monitors = { backup: { every: "1d", uuid: UUID } };

describeStores("the ping protocol", (store) => {
  test("every ending works on both bases, by HEAD, GET and POST", async () => {
    const warden = openMonitors(await store.create(), monitors);
    const endings = { "/fail": "down", "/log": "down", "/start": "down", "": "up", "/255": "down", "/0": "up" };
    for (const base of [UUID, `${PING_KEY}/backup`]) {
      for (const method of ["HEAD", "GET", "POST"]) {
        for (const [ending, state] of Object.entries(endings)) {
          const response = await warden.request(`/ping/${base}${ending}`, { method });
          expect([response.status, await response.text()]).toEqual([200, method === "HEAD" ? "" : "OK"]);
          expect(Object.fromEntries(response.headers)).toMatchObject({
            "ping-body-limit": "10000",
            "access-control-allow-origin": "*",
            "cache-control": "no-store",
          });
          expect(await warden.stateOf("backup")).toBe(state);
        }
      }
    }
  });

  test("odd addresses get the statuses and bodies that clients know", async () => {
    const warden = openMonitors(await store.create(), monitors);
    const answers = {
      [`${UUID}/`]: "200 OK",
      [`${UUID}?rid=${randomUUID().toUpperCase()}`]: "200 OK",
      [`${UUID}/256`]: "400 invalid url format",
      [`${PING_KEY}/Backup`]: "400 invalid url format",
      [`${UUID}?rid=7`]: "400 invalid uuid format",
      [`${UUID}/finish`]: "404 not found",
      [`${UUID}/fail/more`]: "404 not found",
      [`${randomUUID()}?create=1`]: "404 not found",
      [`${PING_KEY}/backup/`]: "404 not found",
      [`${PING_KEY}/fresh?create=true`]: "404 not found",
      [`${PING_KEY}/%00%ff`]: "404 not found",
      [PING_KEY]: "404 not found",
      "wrong-key/backup?create=1": "404 not found",
      [`${PING_KEY}/fresh/start?create=1`]: "201 Created",
      [`${PING_KEY}/fresh?create=1`]: "200 OK",
    };
    for (const [path, answer] of Object.entries(answers)) {
      const response = await warden.request(`/ping/${path}`);
      expect(`${response.status} ${await response.text()}`, path).toBe(answer);
    }
    expect(await warden.monitors.get("fresh")).toMatchObject({
      cadence: { everyMs: 86_400_000 },
      graceMs: 3_600_000,
      runs: [{ outcome: "succeeded", durationMs: expect.any(Number) }],
    });
  });

  test("first pings that come together make one monitor, and all count", async () => {
    const database = await store.create();
    const wardens = [openMonitors(database, {}), openMonitors(database, {})];
    const responses = await Promise.all(
      [...wardens, ...wardens, ...wardens].map((warden) => warden.request(`/ping/${PING_KEY}/fresh?create=1`)),
    );
    expect(responses.map(({ status }) => status).sort()).toEqual([200, 200, 200, 200, 200, 201]);
    expect((await wardens[0].monitors.get("fresh")).pings).toHaveLength(6);
  });

  test("a body that is not UTF-8, or that breaks off, is kept as text", async () => {
    const warden = openMonitors(await store.create(), monitors);
    const chunks = [Buffer.from(`half of ${PING_KEY}`)];
    const broken = new ReadableStream({
      pull: (stream) => (chunks.length > 0 ? stream.enqueue(chunks.pop()) : stream.error(new Error("reset"))),
    });
    await warden.request(`/ping/${UUID}/log?step=a%0Ab%00`, { method: "POST", body: Buffer.from([0xff, 0, 0x41]) });
    await warden.request(`/ping/${UUID}/fail`, { method: "POST", body: broken, duplex: "half" });

    expect((await warden.monitors.get("backup")).pings).toMatchObject([
      { kind: "fail", body: "half of [redacted]\n[the body broke off here]" },
      { kind: "log", body: "\uFFFD\uFFFDA", step: "a b\uFFFD" },
    ]);
  });

  test("a flood is limited for its monitor over all processes, but never a failure or the success after it", async () => {
    const database = await store.create();
    const wardens = [0, 1].map(() => openMonitors(database, { ...monitors, other: { every: "1d" } }));
    const [warden] = wardens;
    const statuses = new Set();
    for (let round = 0; round < 20 && !statuses.has(429); round++) {
      const pings = Array.from({ length: 20 }, (_, index) =>
        wardens[index % 2].request(`/ping/${UUID}`, { headers: { "x-forwarded-for": `192.0.2.${index}` } }),
      );
      for (const { status } of await Promise.all(pings)) statuses.add(status);
    }
    expect(statuses).toEqual(new Set([200, 429]));

    const failures = await Promise.all(Array.from({ length: 60 }, () => warden.request(`/ping/${UUID}/fail`)));
    const others = [await warden.request(`/ping/${UUID}`), await warden.request(`/ping/${PING_KEY}/other`)];
    expect(new Set([...failures, ...others].map(({ status }) => status))).toEqual(new Set([200]));
    expect((await warden.monitors.get("backup")).pings).toHaveLength(100);
    await warden.startWatchdog();
    expect((await warden.alerted("opened")).count).toBe(60);
  });
});
