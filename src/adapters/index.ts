export type { AdaptedTransaction } from "../db/transaction.js";
export { fromDrizzle } from "./drizzle.js";
export { fromKnex } from "./knex.js";
export { fromKysely } from "./kysely.js";
export { fromPostgres } from "./postgres.js";
export { fromPrisma } from "./prisma.js";
