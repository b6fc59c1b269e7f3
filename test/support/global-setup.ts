import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { buildThread } from "../../scripts/generated.js";
import { buildPage, pageModule } from "../../scripts/page.js";
import { startPgBouncer } from "../../scripts/pgbouncer.js";
import { PostgresMissingError, startPostgres } from "../../scripts/postgres.js";
import { findProgram, testPrograms } from "../../scripts/system-packages.js";
import { buildPackage } from "./build-package.js";
import { createPlainRole } from "./roles.js";

declare module "vitest" {
  interface ProvidedContext {
    packageDir: string;
    postgresUrl: string | undefined;
    pooler: { role: string; url: string; directUrl: string } | undefined;
    programs: Record<keyof typeof testPrograms, string | undefined>;
    pageError: string | undefined;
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

  const build = () =>
    Promise.all([providePage(project), buildThread()]).then(() => buildPackage(project.config.root, packageDir));
  providePrograms(project);
  const [postgres] = await Promise.all([providePostgres(project), build()]);
  project.provide("packageDir", packageDir);
  project.onTestsRerun(build);
  const stopPooler = process.env.TEST_THROUGH_PGBOUNCER === "1" ? await providePooler(project) : undefined;
  return async () => {
    await stopPooler?.();
    await postgres?.stop();
  };
}

/** Puts PgBouncer and a role that is no superuser between the code under test and the server. */
async function providePooler(project: TestProject) {
  const { postgresUrl, programs } = project.getProvidedContext();
  if (!postgresUrl || !programs.pgbouncer) {
    throw new Error('This run needs PostgreSQL and PgBouncer. Run "sudo apt-get install postgresql pgbouncer".');
  }
  const role = await createPlainRole(postgresUrl);
  const pooler = await startPgBouncer(programs.pgbouncer, role.url);
  project.provide("pooler", { role: role.name, url: pooler.url, directUrl: role.url });
  return () => {
    pooler.stop();
    return role.drop();
  };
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
    noteSkip(project, `THE POSTGRESQL TESTS WERE SKIPPED. ${error.message} Or set TEST_DATABASE_URL.`);
    return undefined;
  }
}

function providePrograms(project: TestProject) {
  const find = (program: typeof testPrograms.chromium) => {
    const path = findProgram(program);
    if (path) return path;
    const cause = `${program.names[0]} is not on PATH. Run "sudo apt-get install ${program.debianPackage}".`;
    if (process.env.CI === "true") throw new Error(cause);
    noteSkip(project, `THE ${program.tests} TESTS WERE SKIPPED. ${cause}`);
    return undefined;
  };
  project.provide(
    "programs",
    Object.fromEntries(Object.entries(testPrograms).map(([name, each]) => [name, find(each)])),
  );
}

/** A page that does not build fails its own tests. The others go on with the last one that did. */
async function providePage(project: TestProject) {
  project.provide("pageError", undefined);
  try {
    await buildPage();
  } catch (error) {
    if (!existsSync(pageModule)) throw error;
    project.provide("pageError", String(error));
  }
}

function noteSkip(project: TestProject, notice: string) {
  project.provide("skipNotice", [project.getProvidedContext().skipNotice, notice].filter(Boolean).join("\n"));
}
