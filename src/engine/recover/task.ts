import type { Sql } from "../../db/sql.js";

/** Background work beside the watchdog's own. One statement asks about all duties, so an idle one costs no query. */
export interface Duty {
  /** Finishes the sentence "Could not …". */
  task: string;
  /** A cheap condition that holds whenever there may be something to do. */
  sign: Sql;
  /** A small write that is due at every check, and so travels with it. It must wait for no lock. */
  note?: Sql;
  /** Runs at the start, and after each check at which the sign holds. Resolves to the wait until it runs regardless. */
  runOnce(): Promise<number>;
}

/** A loop of its own whose question the watchdog's check carries, which saves it a query. */
export interface Passenger {
  /** The columns that it wants in the check's row. */
  columns(): Sql;
  /** Gets that row, or null if the check failed. */
  hear(row: object | null): void;
}
