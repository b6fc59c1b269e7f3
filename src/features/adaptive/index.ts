import type { Feature } from "../feature.js";
/** Lowers a queue's cap while the application's database is under pressure. */
export const adaptive: Feature = {};
