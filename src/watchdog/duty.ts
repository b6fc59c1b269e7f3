import type { Sql } from "../store/sql.js";

/** Background work beside the watchdog's own. One statement asks about all duties, so an idle one costs no query. */
export interface Duty {
  /** Finishes the sentence "Could not …". */
  task: string;
  /** A cheap condition that holds whenever there may be something to do. */
  sign: Sql;
  /** Runs at the start, and after each check at which the sign holds. Resolves to the wait until it runs regardless. */
  runOnce(): Promise<number>;
}
