import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectDir } from "./dependencies.js";
import { buildPage } from "./page.js";

const folder = join(projectDir, "src/engine/recover/thread");

export async function generateSources() {
  await buildThread();
  await buildPage();
}

/** Turns the lease thread's program into a module that holds it as text. */
export async function buildThread() {
  const { build } = await import("rolldown");
  const input = join(folder, "main.ts");
  const { output } = await build({ input, platform: "node", write: false, output: { format: "cjs", minify: true } });
  const text = `// Generated from main.ts by scripts/generated.js\nexport const threadSource: string = ${JSON.stringify(output[0].code)};\n`;
  const path = join(folder, "source.generated.ts");
  if (existsSync(path) && readFileSync(path, "utf8") === text) return;
  // Renamed into place, so that a run beside this one never reads half a file.
  writeFileSync(`${path}.${process.pid}`, text);
  renameSync(`${path}.${process.pid}`, path);
}
