import type { Sql } from "../db/sql.js";

/** A piece of background work. `app/driver.ts` runs the tasks for ever, until idle, or on a test's clock. */
export interface Task {
  /** Finishes the sentence "Could not …". */
  name: string;
  /**
   * Its place where tasks run one after another. `feed` can make a job due or let one start, `observe` finds what the
   * alert rules read, and `alongside` watches jobs while they run.
   */
  stage: "feed" | "observe" | "alongside";
  /**
   * A cheap condition that holds whenever there may be something to do. The watchdog's check asks about all of them in
   * its one statement, so an idle task costs no query.
   */
  precondition: Sql;
  /** A small write that is due at every check, and so travels with it. It must wait for no lock. */
  note?: Sql;
  /** Runs at the start, and after each check at which the precondition holds. Resolves to the wait until it runs regardless. */
  runOnce(): Promise<number>;
}
