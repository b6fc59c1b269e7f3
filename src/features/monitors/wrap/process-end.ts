/** What has something left to do when the process ends. */
export interface Leaver {
  /** The event loop is empty, so there is time for one more try. It must end, and not reject. */
  beforeExit(): Promise<void>;
  atExit(): void;
}

/** One pair of listeners serves all, and only while there are any. */
const leavers = new Set<Leaver>();

function beforeExit(): void {
  for (const leaver of leavers) void leaver.beforeExit();
}

function atExit(): void {
  for (const leaver of leavers) leaver.atExit();
}

export function tellOfProcessEnd(leaver: Leaver): void {
  if (leavers.size === 0) process.on("beforeExit", beforeExit).on("exit", atExit);
  leavers.add(leaver);
}

export function forgetProcessEnd(leaver: Leaver): void {
  if (leavers.delete(leaver) && leavers.size === 0) process.off("beforeExit", beforeExit).off("exit", atExit);
}
