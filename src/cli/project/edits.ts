import { type Dirent, readdirSync, statSync } from "node:fs";
import { join } from "node:path";

const CODE = /\.[cm]?[jt]sx?$/;
const MOST_ENTRIES = 10_000;

/** Notices edits by looking, which also works where an editor replaces the file, and on a container's mounted folder. */
export class Edits {
  readonly #since = Date.now();
  readonly #stamps = new Map<string, string>();

  /** A file that has been edited, made or removed since the last call that named it. */
  among(files: Iterable<string>): string | undefined {
    for (const file of files) {
      const { stamp, changedAt } = look(file);
      const earlier = this.#stamps.get(file);
      this.#stamps.set(file, stamp);
      // A module is named only after it was read, and may have been saved in between.
      const savedMeanwhile = CODE.test(file) && changedAt > this.#since && changedAt <= Date.now();
      if (earlier === undefined ? savedMeanwhile : earlier !== stamp) return file;
    }
    return undefined;
  }
}

/** The project's source files, the nearest first, without packages and hidden folders. */
export function sourcesIn(root: string): string[] {
  const [folders, files] = [[root], [] as string[]];
  let seen = 0;
  for (const folder of folders) {
    for (const entry of entriesOf(folder)) {
      if (++seen > MOST_ENTRIES) return files;
      if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
      if (entry.isDirectory()) folders.push(join(folder, entry.name));
      else if (CODE.test(entry.name) || entry.name.endsWith(".json")) files.push(join(folder, entry.name));
    }
  }
  return files;
}

function look(file: string): { stamp: string; changedAt: number } {
  try {
    const { mtimeMs, ctimeMs, size } = statSync(file);
    return { stamp: `${mtimeMs} ${size}`, changedAt: Math.floor(ctimeMs) };
  } catch (error) {
    // To be gone or unreadable is a state like any other. The worker says so when it needs the file.
    return { stamp: String((error as NodeJS.ErrnoException).code), changedAt: 0 };
  }
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    // Nothing can be loaded from a folder that is gone or unreadable, such as a database's volume.
    return [];
  }
}
