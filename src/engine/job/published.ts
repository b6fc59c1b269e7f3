import type { Database } from "../../db/store.js";
import type { Work } from "../../db/work.js";

const PUBLISHED_LASTS_MS = 3_000;

interface Reading<Value> {
  at: number;
  value: Value | Promise<Value>;
}

/** Reads something that workers publish. Calls share a reading while it is young, and then need not wait at all. */
export function publishedReader<Value>(read: () => Work<Value>) {
  const readings = new WeakMap<Database, Reading<Value>>();
  return (db: Database, lastsMs = PUBLISHED_LASTS_MS): Value | Promise<Value> => {
    const last = readings.get(db);
    if (last && performance.now() - last.at <= lastsMs) return last.value;
    const pending = db.read(read).then(
      (value) => {
        readings.set(db, { at: performance.now(), value });
        return value;
      },
      (error: unknown) => {
        readings.delete(db);
        throw error;
      },
    );
    // A reading that is under way never gets old, so that a slow database is not asked again and again.
    readings.set(db, { at: Number.POSITIVE_INFINITY, value: pending });
    return pending;
  };
}
