import { isAbsolute, join } from "node:path";
import { projectDir } from "./dependencies.js";

const entries = ["index", "http/index", "adapters/index", "testing/index", "cli/main", "cli/isolated"];

/** Writes the package's JavaScript as a few files, which a process loads much sooner than hundreds. Types are not checked. */
export async function bundle(outDir) {
  const { build } = await import("rolldown");
  await build({
    input: Object.fromEntries(entries.map((entry) => [entry, join(projectDir, "src", `${entry}.ts`)])),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    // Two folders deep, like the source that finds cli/isolated.js by a relative path.
    output: { dir: outDir, format: "esm", chunkFileNames: "shared/parts/[name]-[hash].js" },
  });
}
