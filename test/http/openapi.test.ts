import { expect, test } from "vitest";
import { z } from "zod";
import { table } from "../../src/http/api/router.js";
import { describeStores } from "../support/databases.js";
import { until } from "../support/wait.js";
import { openScene } from "./scene.js";
import { writeAnswerSchemas } from "./schemas-of-types.js";

test("the document's schemas are those of the answers' types; run with --update after changing one", async () => {
  await expect(writeAnswerSchemas()).toMatchFileSnapshot("../../src/http/api/answer-schemas.ts");
}, 120_000);

describeStores("the OpenAPI document", (store) => {
  test("every route gives an answer that fits it", async () => {
    const { api, warden, kill, provider } = await openScene(store, { monitors: { backup: { every: "1d" } } });
    const worker = await warden.startWorker();
    const [dead] = await kill([{}, {}, {}]);
    await until(async () => (await warden.incidents.list())[0]);
    provider.down = "";
    await worker.stop();
    await warden.schedules.set("backup", { job: "mail", every: "1d" });
    await warden.monitors.ping("backup");
    await warden.enqueueBatch("mail", [1, 2]);

    const document = (await api.get("/api/openapi.json")).json;
    const bodies = {
      "/api/silences": { all: true, for: "1h", reason: "deploy" },
      "/api/jobs": { name: "mail" },
      "/api/jobs/bulk": { name: "mail", inputs: [1] },
      "/api/limits/set": { all: true, cap: 2 },
    };
    for (const { method, path, name } of table) {
      const body = bodies[path] ?? (/dead|limits/.test(path) ? { all: true } : {});
      const filled = path.replace("jobs/:id", `jobs/${dead}`).replace(":id", "1").replace(":name", "backup");
      const query = path === "/api/why" ? "?target=mail" : "";
      const { status, json } = await api.send(method, filled + query, method === "POST" ? body : undefined);
      const described = document.paths[path.replace(/:(\w+)/, "{$1}")][method.toLowerCase()].responses[status];
      expect(described, `${name} answered ${status}: ${json.error?.message}`).toBeDefined();
      const schema = { ...described.content["application/json"].schema, $defs: document.components.schemas };
      const check = z.fromJSONSchema(JSON.parse(JSON.stringify(schema).replaceAll("components/schemas", "$defs")));
      expect(check.safeParse(json).error?.issues, name).toBeUndefined();
    }
  });
});
