import type { Settings } from "../client/config.js";
import type { Database } from "../store/store.js";

/** What a call works with: the warden's database and its checked config. */
export interface Context {
  db: Database;
  settings: Settings;
}
