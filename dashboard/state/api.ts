import type { ApiRoutes, ErrorAnswer, ErrorCode } from "../../src/http/api-types.js";
import { queryString } from "./route.js";

export type * from "../../src/http/api-types.js";

type Path<Method extends string> = {
  [Key in keyof ApiRoutes]: Key extends `${Method} /api/${infer P}` ? P : never;
}[keyof ApiRoutes];
type Route<Method extends string, P extends string> = ApiRoutes[`${Method} /api/${P}` & keyof ApiRoutes];
type Params<P> = P extends `${string}:id${string}`
  ? { id: string }
  : P extends `${string}:name${string}`
    ? { name: string }
    : unknown;

const READ_TIMEOUT_MS = 10_000;
const CHANGE_TIMEOUT_MS = 120_000;
const NO_ANSWER = "The server did not answer. Check your connection.";

export class ApiError extends Error {
  constructor(
    readonly code: ErrorCode | "no-answer",
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** `fields` has the path's parameter and the query. */
export function get<P extends Path<"GET">>(
  path: P,
  fields: Route<"GET", P>["query"] & Params<P>,
): Promise<Route<"GET", P>["answer"]> {
  const { url, rest } = locate(path, fields);
  return send(url + queryString(rest), { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }, NO_ANSWER);
}

/** `fields` has the path's parameter and the body. */
export function post<P extends Path<"POST">>(
  path: P,
  fields: Route<"POST", P>["body"] & Params<P>,
): Promise<Route<"POST", P>["answer"]> {
  const { url, rest } = locate(path, fields);
  return change(url, rest);
}

export function logIn(token: string): Promise<void> {
  return change("login", { token });
}

export async function logOut(): Promise<void> {
  await change("logout", {});
  location.reload();
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function locate(path: string, fields: unknown): { url: string; rest: object } {
  const rest: Record<string, unknown> = Object.assign({}, fields);
  const filled = path.replace(/:(\w+)/, (_, name: string) => {
    const value = String(rest[name]);
    delete rest[name];
    return encodeURIComponent(value);
  });
  return { url: `api/${filled}`, rest };
}

function change<Answer>(url: string, body: object): Promise<Answer> {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(CHANGE_TIMEOUT_MS),
  };
  return send(url, request, `${NO_ANSWER} The change may have been made, so look before you try again.`);
}

async function send<Answer>(url: string, request: RequestInit, noAnswer: string): Promise<Answer> {
  const lost = (cause: unknown): never => {
    throw new ApiError("no-answer", noAnswer, { cause });
  };
  const response = await fetch(url, { ...request, redirect: "manual" }).catch(lost);
  // A host's own login may answer with a redirect to its form.
  if ((response.status === 401 && url !== "login") || response.type === "opaqueredirect") {
    throw new ApiError("unauthenticated", "Your login has ended.");
  }
  if (response.status === 204) return undefined as Answer;
  const json = response.headers.get("Content-Type")?.includes("json") ? await response.json().catch(lost) : null;
  if (response.ok && json) return json;
  const refusal = (json as Partial<ErrorAnswer> | null)?.error;
  if (refusal?.message) throw new ApiError(refusal.code, refusal.message);
  throw new ApiError("no-answer", `Something in front of jobwarden answered in its place (HTTP ${response.status}).`);
}
