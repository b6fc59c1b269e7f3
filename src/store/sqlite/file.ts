import { accessSync, constants, existsSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type { SqliteFile } from "../../core/doctor/facts.js";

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
