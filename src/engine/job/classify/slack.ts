// Slack answers most failures with a 200 and `{ ok: false, error: "a_word" }`.
import { readRetryAfter } from "../../../base/retry-after.js";
import { read, readText } from "./thrown.js";
import { noEffect, permanent, type Rule, transient, verdictTable } from "./verdict.js";

const throttled = transient("rate-limit", noEffect);

const byWord = verdictTable([
  ["ratelimited rate_limited", throttled],
  ["service_unavailable team_added_to_org org_login_required", transient("unavailable", noEffect)],
  ["request_timeout", transient("timeout", noEffect)],
  // Slack says of these two that a part of the call may have succeeded.
  ["internal_error fatal_error", transient("unavailable")],
  ["not_authed invalid_auth account_inactive token_revoked token_expired", permanent("auth", noEffect)],
  ["missing_scope no_permission access_denied not_in_channel restricted_action", permanent("auth", noEffect)],
  ["channel_not_found user_not_found users_not_found message_not_found is_archived", permanent("not-found", noEffect)],
]);

export const slackRule: Rule = (error, now) => {
  const waitOf = (seconds: unknown) => readRetryAfter(() => undefined, now, seconds);
  const code = readText(error, "code");
  // The client gives the wait in a field if it is told to reject, and in words if it runs out of retries.
  const said = /^A rate limit was exceeded \(url: [^ ]{1,500} retry-after: (\d+)\)$/.exec(readText(error, "message"));
  if (said || code === "slack_webapi_rate_limited_error") {
    return { ...throttled, code: "HTTP 429", retryAfterMs: waitOf(said ? Number(said[1]) : read(error, "retryAfter")) };
  }
  const answer = [read(error, "data"), read(error, "body")].find((found) => read(found, "ok") === false);
  const word = readText(answer, "error");
  // Others answer in this shape too, so a word that is not listed is a refusal only from Slack's own client.
  const fromClient = code === "slack_webapi_platform_error" && /^\w{1,60}$/.test(word);
  const verdict = byWord.get(word) ?? (fromClient ? permanent("validation", noEffect) : undefined);
  return verdict && { ...verdict, code: word, retryAfterMs: waitOf(read(answer, "response_metadata", "retryAfter")) };
};
