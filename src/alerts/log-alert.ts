import type { Logger } from "../base/logger.js";
import type { Alert } from "./message.js";

export function logAlert(logger: Logger, { type, data }: Alert): void {
  const level = type === "incident.resolved" || type === "incident.acknowledged" ? "info" : "warn";
  logger[level]({ incident: data.id, type, rule: data.rule, subject: data.subject }, data.summary);
}
