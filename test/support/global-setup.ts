import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { PostgresMissingError, startPostgres } from "../../scripts/postgres.js";
import { buildPackage } from "./build-package.js";

declare module "vitest" {
  interface ProvidedContext {
    packageDir: string;
    postgresUrl: string | undefined;
    skipNotice: string | undefined;
  }
}

export default async function setUp(project: TestProject) {
  // Inside the repository, so that the built package finds its dependencies; one folder a run, so that runs can overlap.
  const runs = join(project.config.root, ".test-runs");
  mkdirSync(runs, { recursive: true });
  const packageDir = mkdtempSync(join(runs, "package-"));
  // On Ctrl-C vitest exits without running the teardown.
  process.once("exit", () => rmSync(packageDir, { recursive: true, force: true }));

  const [postgres] = await Promise.all([providePostgres(project), buildPackage(project.config.root, packageDir)]);
  project.provide("packageDir", packageDir);
  project.onTestsRerun(() => buildPackage(project.config.root, packageDir));
  return () => postgres?.stop();
}

async function providePostgres(project: TestProject) {
  if (process.env.TEST_DATABASE_URL) {
    project.provide("postgresUrl", process.env.TEST_DATABASE_URL);
    return undefined;
  }
  try {
    const postgres = await startPostgres({ durable: false });
    project.provide("postgresUrl", postgres.url);
    return postgres;
  } catch (error) {
    if (!(error instanceof PostgresMissingError) || process.env.CI === "true") throw error;
    project.provide("skipNotice", `THE POSTGRESQL TESTS WERE SKIPPED. ${error.message} Or set TEST_DATABASE_URL.`);
    return undefined;
  }
}
