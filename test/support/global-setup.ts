import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { buildPage, pageModule } from "../../scripts/page.js";
import { PostgresMissingError, startPostgres } from "../../scripts/postgres.js";
import { findProgram, testPrograms } from "../../scripts/system-packages.js";
import { buildPackage } from "./build-package.js";

declare module "vitest" {
  interface ProvidedContext {
    packageDir: string;
    postgresUrl: string | undefined;
    programs: Record<"chromium" | "promtool", string | undefined>;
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

  const build = () => providePage(project).then(() => buildPackage(project.config.root, packageDir));
  providePrograms(project);
  const [postgres] = await Promise.all([providePostgres(project), build()]);
  project.provide("packageDir", packageDir);
  project.onTestsRerun(build);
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
  project.provide("programs", { chromium: find(testPrograms.chromium), promtool: find(testPrograms.promtool) });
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
