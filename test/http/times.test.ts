import { expect, test } from "vitest";
import { describeSqlite } from "../support/databases.js";
import { openScene } from "./scene.js";

const HOUR = 3_600_000;
const hoursFromNow = (time: string) => (Date.parse(time) - Date.now()) / HOUR;

describeSqlite("a time in the API", (store) => {
  test("is ISO 8601 or a duration from now, which goes the way that the field does", async () => {
    const { api, warden } = await openScene(store);
    const dueAt = async (runAt: string) => {
      const { json } = await api.post("/api/jobs", { name: "mail", input: {}, runAt });
      return (await warden.getJob(json.id)).runAt;
    };
    const statsStart = async (since: string) => (await api.get(`/api/stats?since=${since}`)).json.since;
    const changes = async (query: string) => (await api.get(`/api/changes?${query}`)).json.items;
    await warden.startWorker();

    expect(await dueAt("2099-12-25 09:00+02:00")).toBe("2099-12-25T07:00:00.000Z");
    expect(hoursFromNow(await dueAt("2h"))).toBeCloseTo(2, 1);
    expect(hoursFromNow(await statsStart("1h"))).toBeCloseTo(-1, 0);
    expect(hoursFromNow(await statsStart(new Date(Date.now() - HOUR).toISOString()))).toBeCloseTo(-1, 0);
    expect(await changes("since=2h")).toHaveLength(1);
    expect(await changes("until=2h")).toHaveLength(0);
  });

  test("is refused without a zone, since the caller cannot see the server's, and when it is ambiguous", async () => {
    const { api, warden } = await openScene(store);
    const enqueue = (runAt: string) => api.post("/api/jobs", { name: "mail", input: {}, runAt });

    for (const [answer, cause] of [
      [await enqueue("2026-12-25 09:00"), "no time zone"],
      [await enqueue("03/04/2027"), "ambiguous"],
      [await api.get("/api/changes?since=2026-12-25"), "no time zone"],
      [await api.get("/api/changes?until=2026-12-25T09:00+02:00"), "%2B"],
      [await api.get("/api/stats?since=2099-12-25T09:00Z"), "in the past"],
    ] as const) {
      expect([answer.status, answer.json.error.message]).toEqual([400, expect.stringContaining(cause)]);
    }
    expect(await warden.jobs.list()).toEqual([]);
  });
});
