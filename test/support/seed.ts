import fc from "fast-check";

// Every run tries the same cases, unless it is asked for others.
fc.configureGlobal({ seed: Number(process.env.TEST_SEED ?? 1) });
