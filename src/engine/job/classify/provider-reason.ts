import { REDACTED } from "../../../base/secrets/redact.js";
import { bodyOf, sentencesOf } from "./answer.js";
import { readText } from "./thrown.js";

/**
 * Adds the response's body to a message that gives only the status, as those of `assertOk`, axios and SendGrid do.
 * It is not cut here: scrubbing comes first, and must see each secret whole.
 */
export function withProviderReason(message: string, error: unknown): string {
  const [, ...fromProvider] = sentencesOf(error);
  if (fromProvider.some((sentence) => message.includes(sentence))) return message;
  const text = textOf(bodyOf(error));
  if (text === "" || message.includes(text) || text.includes(`"${message}"`)) return message;
  const url = readText(error, "url") || readText(error, "response", "url") || readText(error, "config", "url");
  return `${message}: ${withoutAddress(text, url)}`;
}

function textOf(body: unknown): string {
  if (typeof body === "string") {
    // The start of an error page is markup, and its title says what it is about.
    const title = /^\s*</.test(body) ? /<title>([^<]{1,300})<\/title>/i.exec(body)?.[1] : undefined;
    return (title ?? body).trim();
  }
  try {
    return JSON.stringify(body) ?? "";
  } catch {
    // What JSON cannot write did not come from a server.
    return "";
  }
}

/** A webhook's path or query is often its secret, and a server's "not found" often repeats it. */
function withoutAddress(text: string, url: string): string {
  const base = "http://host.invalid";
  if (!URL.canParse(url, base)) return text;
  const { pathname, search, searchParams } = new URL(url, base);
  // Shorter parts are ordinary words and ids, which the reason needs.
  const parts = [
    ...[pathname + search, pathname].filter((part) => part.length >= 5),
    ...[...pathname.split("/"), ...searchParams.values()].filter((part) => part.length >= 20),
  ];
  return parts.reduce((rest, part) => rest.replaceAll(part, REDACTED), text);
}
