import { readChoice, readName } from "../../base/options.js";
import type { Role } from "../api-types.js";
import { Refusal } from "../refusal.js";

/** Who makes a request. */
export interface Identity {
  /** What the audit log records. */
  name: string;
  /** What they may do. */
  role: Role;
}

export const roles = ["viewer", "operator", "enqueue"] as const satisfies Role[];

/** The roles that have each right. */
export const holders = {
  any: roles,
  read: ["viewer", "operator"],
  enqueue: ["enqueue", "operator"],
  change: ["operator"],
} as const satisfies Record<string, readonly Role[]>;

export type Right = keyof typeof holders;

export function requireRight({ role }: Identity, right: Right): void {
  const allowed: readonly Role[] = holders[right];
  if (allowed.includes(role)) return;
  throw new Refusal("forbidden", `This needs the role ${allowed.join(" or ")}, and yours is ${role}.`);
}

export function readIdentity(given: { name?: unknown; role?: unknown }, what: string): Identity {
  return { name: readName(given.name, `${what}: name`), role: readChoice(given.role, `${what}: role`, roles) };
}
