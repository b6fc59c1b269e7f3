import { z } from "zod";
import type { Right } from "../access/rights.js";
import type { Route, RouteName, Routes } from "./route.js";
import { clockRoutes } from "./routes/clock.js";
import { deadRoutes } from "./routes/dead.js";
import { incidentRoutes } from "./routes/incidents.js";
import { jobRoutes } from "./routes/jobs.js";
import { limitRoutes } from "./routes/limits.js";
import { overviewRoutes } from "./routes/overview.js";

/** Room for one input of the largest size, even where its sender escapes every other character. */
const MAX_BODY_BYTES = 4 * 1024 * 1024;

const routes: Routes = {
  ...overviewRoutes,
  ...incidentRoutes,
  ...jobRoutes,
  ...deadRoutes,
  ...limitRoutes,
  ...clockRoutes,
};

export interface TableRow extends Omit<Route, "query" | "body"> {
  name: RouteName;
  method: string;
  path: string;
  /** The name of the path's parameter. */
  parameter: string | undefined;
  right: Right;
  query: z.ZodObject;
  /** Null for a GET. */
  body: z.ZodObject | null;
  maxBodyBytes: number;
}

/** Routing, rights, validation and the OpenAPI document all come from here. */
export const table: TableRow[] = (Object.entries(routes) as [RouteName, Route][]).map(([name, route]) => {
  const [method = "", path = ""] = name.split(" ");
  return {
    right: method === "GET" ? "read" : "change",
    maxBodyBytes: MAX_BODY_BYTES,
    ...route,
    name,
    method,
    path,
    parameter: /:(\w+)/.exec(path)?.[1],
    query: z.strictObject(route.query ?? {}),
    body: method === "GET" ? null : z.strictObject(route.body ?? {}),
  };
});
