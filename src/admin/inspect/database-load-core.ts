/** How hard the database is pressed at one moment. SQLite has none of these figures. */
export interface DatabaseLoad {
  connections: number;
  /** What ordinary roles may open. Null on SQLite. */
  maxConnections: number | null;
  /** Counts up from the last reset of the statistics. */
  deadlocks: number;
  /** Of the transactions that have written something and that our role may see. */
  oldestTransactionMs: number;
  /** How long the server has been up. Null on SQLite. */
  uptimeMs: number | null;
}

const strainCodes =
  /^(SQLSTATE (53\w{3}|57014|55P03|40P01|40001)|SQLITE_(BUSY|LOCKED)|pg (connect|query)|.*P(1008|2024|2028|2034|2037))$/;

/** Whether a job's error says that a database is short of connections or time, or that its rows are contended. */
export function showsStrain(error: { code: string | null }): boolean {
  return strainCodes.test(error.code ?? "");
}
