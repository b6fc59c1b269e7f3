/** Whether a pause that is in force ends no sooner than one that is asked for. An end of null means "until resumed". */
export function lastsAsLong(inForce: number | null, asked: number | null): boolean {
  return inForce === null || (asked !== null && inForce >= asked);
}
