import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { isAbsolute, join } from "node:path";
import { projectDir } from "./dependencies.js";

export const libraryEntries = ["index", "http/index", "adapters/index", "testing/index"];

/** Writes the package's JavaScript as a few files, which a process loads much sooner than hundreds. Types are not checked. */
export function bundle(outDir) {
  // Two folders deep, like engine/run/child-entry.ts, which finds cli/isolated.js by a relative path.
  const output = { dir: outDir, format: "esm", chunkFileNames: "shared/parts/[name]-[hash].js" };
  return write([...libraryEntries, "cli/main", "cli/isolated"], output);
}

/** For loaders that cannot `require` an ES module, such as Jest's. `outDir` is a folder in that of `bundle`. */
export async function bundleCommonJs(outDir) {
  const output = { dir: outDir, format: "cjs", chunkFileNames: "parts/[name]-[hash].js", dynamicImportInCjs: false };
  await write(libraryEntries, output);
  writeFileSync(join(outDir, "package.json"), '{ "type": "commonjs" }\n');
}

async function write(entries, output) {
  const { build } = await import("rolldown");
  await build({
    input: Object.fromEntries(entries.map((entry) => [entry, join(projectDir, "src", `${entry}.ts`)])),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    transform: { define: { PG_AS_TEXT: JSON.stringify(await pgAsText()) } },
    output,
  });
}

/** pg and what it needs as one CommonJS module, with their licences. */
async function pgAsText() {
  const { build } = await import("rolldown");
  const { output } = await build({
    input: createRequire(import.meta.url).resolve("pg"),
    platform: "node",
    external: ["pg-native", "pg-cloudflare"],
    write: false,
    output: { format: "cjs", minify: true },
  });
  const [{ code, moduleIds }] = output;
  const folders = new Set(moduleIds.flatMap((id) => /^.*node_modules[\\/][^\\/]+/.exec(id) ?? []));
  return `${code}\n/*\n${[...folders].sort().map(licenceOf).join("\n\n")}\n*/\n`;
}

function licenceOf(folder) {
  const read = (file) => readFileSync(join(folder, file), "utf8");
  const { name, version, license } = JSON.parse(read("package.json"));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  // Some keep it at the end of their README.
  const text = file ? read(file) : /^Copyright.*/ms.exec(read("README.md"))?.[0];
  if (!text) throw new Error(`The licence of ${name} was not found, and its code may not be shipped without it.`);
  return `${name} ${version} (${license})\n\n${text.trim()}`;
}
