import { expect, test } from "vitest";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { copyExample } from "./example.js";

describeStores("the Express example", (store) => {
  test("enqueues from a route, and shows the dashboard to each user with their rights", async () => {
    const example = await copyExample("express-dashboard", store);
    const server = await example.serve("server.ts");
    const call = (path: string, init?: RequestInit) => fetch(server.url + path, { redirect: "manual", ...init });
    const curl = async () => {
      const { pathname } = new URL(example.take("curl -X POST").replace("curl -X POST ", ""));
      return (await (await call(pathname, { method: "POST" })).json()).jobId;
    };
    const logIn = async (name: string) => {
      const path = await until(
        () => new RegExp(`Log in as ${name}\\S+ \\S+(/login/\\S+)\n`).exec(server.stdout())?.[1],
      );
      return { cookie: String((await call(path)).headers.get("set-cookie")?.split(";")[0]) };
    };

    const [made, failed] = [await curl(), await curl()];
    await example.warden.reached(made, "succeeded");
    await example.warden.reached(failed, "dead");

    expect((await call("/admin/jobs/")).headers.get("location")).toBe("/login");
    expect((await call("/admin/jobs/api/dead")).status).toBe(401);
    const [dana, sam] = [await logIn("dana"), await logIn("sam")];
    expect(await (await call("/admin/jobs/", { headers: sam })).text()).toMatch(/^<!doctype html>/i);
    expect((await (await call("/admin/jobs/api/dead", { headers: sam })).json()).items).toMatchObject([{ id: failed }]);
    const dismiss = (user: object) =>
      call("/admin/jobs/api/dead/dismiss", {
        method: "POST",
        headers: { ...user, "content-type": "application/json", origin: server.url },
        body: JSON.stringify({ ids: [failed] }),
      });
    expect((await dismiss(sam)).status).toBe(403);
    expect((await dismiss(dana)).status).toBe(200);
    expect((await example.warden.getJob(failed)).audit).toMatchObject([{ by: "dana@example.com" }]);

    server.kill("SIGINT");
    expect(await server.exited).toEqual({ code: 0, signal: null });
    expect(example.commandsLeft()).toEqual([]);
  });
});
