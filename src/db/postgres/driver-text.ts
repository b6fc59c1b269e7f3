/** Filled in by scripts/bundle.js. */
declare const PG_AS_TEXT: string;

/** A copy of pg for the lease thread, which cannot reach the one inside an application's bundle. Loaded only there. */
export const driver = { text: PG_AS_TEXT };
