import { readdirSync } from "node:fs";
import { basename } from "node:path";

/** Every file in `contenders/`, `scenarios/` or `stores/` takes part, under its own name. */
export function namesIn(folder) {
  const files = readdirSync(new URL(folder, import.meta.url)).filter((file) => file.endsWith(".js"));
  return files.map((file) => basename(file, ".js")).sort();
}

export async function load(folder, name) {
  return { name, ...(await import(`./${folder}/${name}.js`)).default };
}
