import { trackLoadedFiles } from "../project/loaded-files.js";

/** Marks the worker that `work --watch` has started. */
export const RELOADED = "JOBWARDEN_RELOADED";
/** The parent's word to take the next step of a stop. */
export const NEXT_STEP = "jobwarden:next-step";
const REPORT_EVERY_MS = 100;

export interface LoadedFiles {
  jobwardenLoaded: string[];
}

export const isReloaded = process.env[RELOADED] !== undefined && process.send !== undefined;
// A job may start a command of its own.
delete process.env[RELOADED];

/** Tells the parent which files are loaded, also those that a handler imports later. */
export function reportLoadedFiles(): void {
  const loaded = trackLoadedFiles();
  let told = "";
  const report = () => {
    const files = loaded();
    if (files.join() === told || !process.connected) return;
    told = files.join();
    // It fails only when the parent is gone, which stops this process.
    process.send?.({ jobwardenLoaded: files } satisfies LoadedFiles, () => {});
  };
  setInterval(report, REPORT_EVERY_MS).unref();
  process.on("exit", report);
}

/** Ctrl-C reaches both processes, and only the parent knows whether a reload has already begun the stop. */
export function onParentsWord(next: () => void): void {
  for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => {});
  let stopping = false;
  const step = () => {
    stopping = true;
    next();
  };
  process.on("message", (message) => message === NEXT_STEP && step());
  if (process.connected) process.once("disconnect", () => stopping || step());
  else step();
}
