import { accessSync, closeSync, constants, existsSync, openSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { cannotOpen } from "./driver.js";

export interface SqliteFile {
  path: string;
  folderExists: boolean;
  writable: boolean;
  /** Its kind, where that can be told. */
  networkFileSystem: string | null;
  walBytes: number;
}

/** By the magic numbers of Linux. Other systems number their file systems as they load them. */
const networkFileSystems = new Map([
  [0x6969, "NFS"],
  [0x517b, "SMB"],
  [0xff534d42, "SMB"],
  [0xfe534d42, "SMB"],
  [0x00c36400, "Ceph"],
  [0x5346414f, "AFS"],
  [0x0bd00bd0, "Lustre"],
]);

/**
 * Makes a missing file for its owner alone. SQLite gives the same mode to the -wal and -shm files. A file that is there
 * keeps its mode and is not opened, because closing a descriptor would drop this process's locks on it.
 */
export function createPrivately(path: string): void {
  if (path === ":memory:" || existsSync(path)) return;
  try {
    closeSync(openSync(path, "a", 0o600));
  } catch (cause) {
    throw cannotOpen(path, cause);
  }
}

/** Opens nothing: closing a descriptor would drop this process's locks on the file. */
export function describeFile(path: string): SqliteFile {
  const folder = dirname(path);
  if (!existsSync(folder)) return { path, folderExists: false, writable: false, networkFileSystem: null, walBytes: 0 };
  const present = existsSync(path) ? [path, folder] : [folder];
  const type = process.platform === "linux" ? statfsSync(present[0] ?? folder).type >>> 0 : 0;
  return {
    path,
    folderExists: true,
    writable: present.every(mayWrite),
    networkFileSystem: networkFileSystems.get(type) ?? null,
    walBytes: statSync(`${path}-wal`, { throwIfNoEntry: false })?.size ?? 0,
  };
}

function mayWrite(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch (error) {
    if (/^(EACCES|EPERM|EROFS)$/.test((error as NodeJS.ErrnoException).code ?? "")) return false;
    throw error;
  }
}
