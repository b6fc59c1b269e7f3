import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { type ApiRoutes, get, type Session } from "./api.js";
import { setClock } from "./clock.js";
import { type Live, POLL_MS } from "./live.js";

/** What every page needs to know. */
export type Overview = ApiRoutes["GET /api/attention"]["answer"] & { session: Session };

const STALE_AFTER_MS = 3 * POLL_MS;

export const OverviewContext = createContext<Live<Overview>>({});

export async function loadOverview(): Promise<Overview> {
  const [session, attention] = await Promise.all([get("session", {}), get("attention", {})]);
  setClock(attention.status.at);
  return { session, ...attention };
}

export function useOverview(): Live<Overview> {
  return useContext(OverviewContext);
}

export function useIsOperator(): boolean {
  return useOverview().data?.session.role === "operator";
}

export function useJobNames(): string[] {
  return useOverview().data?.status.jobTypes.map(({ name }) => name) ?? [];
}

/** False after a failed request, and in a tab that has slept, until the next answer. */
export function isCurrent({ askedAt, error }: Live<unknown>): boolean {
  return !error && askedAt !== undefined && Math.abs(Date.now() - askedAt) <= STALE_AFTER_MS;
}
