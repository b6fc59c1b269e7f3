import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const ROOMY = "size=50%";

/** In a mount namespace of its own, whatever the harness mounts goes when it does, however it ends. */
export const ownMounts = ["unshare", "--mount"];

export function canHaveOwnMounts() {
  const [program, ...args] = ownMounts;
  return spawnSync(program, [...args, "mount", "-t", "tmpfs", "none", tmpdir()], { stdio: "ignore" }).status === 0;
}

/** A folder for the database. If `mounted`, it is a file system in memory, which can be made full. */
export function makeDisk(mounted) {
  const folder = mkdtempSync(join(tmpdir(), "jobwarden-chaos-disk-"));
  const resize = (size) => spawnSync("mount", ["-o", `remount,${size}`, folder], { encoding: "utf8" });
  if (mounted) execFileSync("mount", ["-t", "tmpfs", "-o", ROOMY, "none", folder]);
  chmodSync(folder, 0o755);
  return {
    folder,
    mounted,
    fill() {
      // The size cannot be set below what is used, and that grows meanwhile.
      for (let spare = 0; ; spare = 2 * spare + 4_096) {
        const { blocks, bfree, bsize } = statfsSync(folder);
        const { status, stderr } = resize(`size=${(blocks - bfree) * bsize + spare}`);
        if (status === 0) return;
        if (spare > 2 ** 30) throw new Error(`The disk could not be made full: ${stderr}`);
      }
    },
    free() {
      const { status, stderr } = resize(ROOMY);
      if (status !== 0) throw new Error(`The disk could not be freed: ${stderr}`);
    },
    remove() {
      if (mounted) execFileSync("umount", ["--lazy", folder]);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
