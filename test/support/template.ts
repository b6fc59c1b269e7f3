import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { runOnServer } from "./roles.js";

declare module "vitest" {
  interface ProvidedContext {
    template: string | undefined;
  }
}

/** Makes a PostgreSQL database with the tables, for tests to copy. Migrating each would take a tenth of the run. */
export default async function setUp(project: TestProject) {
  const { postgresUrl, pooler, packageDir } = project.getProvidedContext();
  if (!postgresUrl) return undefined;
  const name = `template_${randomUUID().replaceAll("-", "")}`;
  const url = Object.assign(new URL(pooler?.directUrl ?? postgresUrl), { pathname: name }).href;
  await runOnServer(postgresUrl, `CREATE DATABASE ${name} TEMPLATE template0 OWNER ${pooler?.role ?? "DEFAULT"}`);
  execFileSync(process.execPath, [join(packageDir, "dist/cli/main.js"), "migrate", "--database", url]);
  project.provide("template", name);
  // In watch mode the tables may have changed since.
  project.onTestsRerun(() => project.provide("template", undefined));
  return () => runOnServer(postgresUrl, `DROP DATABASE ${name} WITH (FORCE)`);
}
