import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeSqlite, describeStores } from "../support/databases.js";
import { spawnCli } from "../support/processes.js";
import { until } from "../support/wait.js";
import { copyExample } from "./example.js";

describeStores("the CSV example", (store) => {
  test("goes on after its worker is killed halfway, and repeats only the chunk that was under way", async () => {
    const example = await copyExample("csv-import", store);
    const crm = await example.serve("crm.mjs", "CRM_URL");
    await example.run("make-contacts");
    await example.run("enqueue import-file");
    const victim = example.start("jobwarden work");
    await until(() => crm.stdout().includes("Kill the worker now"));

    example.take("kill -9");
    victim.kill("SIGKILL");
    expect(await example.run("batches list")).toContain("import-chunk");
    const successor = example.start("jobwarden work");

    const report = await until(() => /contacts\.csv: \d+ contacts[^"]*/.exec(successor.stdout())?.[0]);
    expect(report).toBe("contacts.csv: 10000 contacts imported, 0 failed.");
    expect(crm.lines().at(-1)).toBe("The CRM has 10000 contacts after 21 requests.");
    const chunks = await example.warden.jobs.list({ name: "import-chunk" });
    expect(chunks.flatMap(({ attempts }) => attempts).filter(({ outcome }) => outcome === "lost")).toHaveLength(1);
    expect(example.commandsLeft()).toEqual([]);
  });
});

describeSqlite("the CSV example", (store) => {
  test("reads a file as spreadsheets save it, and imports nothing from one with a fault", async () => {
    const example = await copyExample("csv-import", store);
    const crm = await example.serve("crm.mjs", "CRM_URL");
    const saved = '\ufeffEmail,Name\r\nzoe@example.com,"Zoë, Z"\r\n\r\n,\r\n';
    const files = {
      "utf-8.csv": saved,
      "utf-16.csv": Buffer.from(saved, "utf16le"),
      "semicolons.csv": "email;name\nzoe@example.com;Zoë, Z\n",
      "latin-1.csv": Buffer.from("email,name\nzoe@example.com,Zoë\n", "latin1"),
      "bad-row.csv": "email,name\nada@example.com,Ada\nbob,Bob\n",
      "open-quote.csv": 'email,name\nada@example.com,"Ada\n',
    };
    const env = { JOBWARDEN_DATABASE_URL: example.databaseUrl, CRM_URL: crm.url };
    for (const [file, content] of Object.entries(files)) writeFileSync(join(example.cwd, file), content);
    const list = Object.keys(files).map((file) => ({ file, delimiter: file === "semicolons.csv" ? ";" : "," }));
    writeFileSync(join(example.cwd, "files.json"), JSON.stringify(list));
    await spawnCli(["enqueue", "import-file", "--file", "files.json"], { cwd: example.cwd, env }).exited;

    spawnCli(["work"], { cwd: example.cwd, env });

    const jobs = (name: string, state?: string) => example.warden.jobs.list({ name, state });
    await until(
      async () => (await jobs("import-file", "succeeded")).length + (await jobs("import-file", "dead")).length === 6,
    );
    expect((await jobs("import-file", "dead")).map(({ attempts }) => attempts[0].error.message).sort()).toEqual([
      expect.stringMatching(/^bad-row.csv, line 3, column email/),
      expect.stringMatching(/^latin-1.csv, line 2, column name: Not UTF-8/),
      expect.stringMatching(/^open-quote.csv: Quote Not Closed.*line 2/),
    ]);
    expect((await jobs("import-chunk")).map(({ input }) => input)).toEqual(
      Array(3).fill([{ email: "zoe@example.com", name: "Zoë, Z" }]),
    );
  });
});
