import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { inject } from "vitest";

/** Has the packed file, zod and the tools of this folder's package.json installed. */
export const app = inject("app");

export const tool = (name: string) => join(app, "node_modules/.bin", name);

/** A new folder of the application, with these files. */
export function projectFolder(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(app, "project-"));
  writeFiles(folder, files);
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string>): void {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}
