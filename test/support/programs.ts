import { inject } from "vitest";

/** The path of each program that tests drive. Without it they skip, and the end of the run says so. */
export const {
  chromium: chromiumPath,
  promtool: promtoolPath,
  pgbouncer: pgbouncerPath,
  openssl: opensslPath,
} = inject("programs");
