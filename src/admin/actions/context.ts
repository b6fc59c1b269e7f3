import type { Settings } from "../../app/config.js";
import type { Database } from "../../db/store.js";

/** What a call works with: the warden's database and its checked config. */
export interface Context {
  db: Database;
  settings: Settings;
}
