// Stands in for your application's login: each user has one session, and a link that opens it.
import { randomUUID } from "node:crypto";
import { Router } from "express";

export interface User {
  email: string;
  isAdmin: boolean;
}

export const sessions = new Map<string, User>([
  [randomUUID(), { email: "dana@example.com", isAdmin: true }],
  [randomUUID(), { email: "sam@example.com", isAdmin: false }],
]);

export function userOf(cookies: string | null): User | undefined {
  return sessions.get(/(?:^|; )session=([\w-]+)/.exec(cookies ?? "")?.[1] ?? "");
}

export const login = Router().get("/login{/:session}", (request, response) => {
  const { session = "" } = request.params;
  if (!sessions.has(session)) response.status(401).send("Open one of the links that the server has printed.");
  else response.cookie("session", session, { httpOnly: true, sameSite: "lax" }).redirect("/admin/jobs/");
});
