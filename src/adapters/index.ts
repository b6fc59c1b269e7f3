export type { AdaptedTransaction } from "../db/transaction.js";
export { fromDrizzle, fromKnex, fromKysely, fromPostgres, fromPrisma } from "./adapters.js";
