import { createHash } from "node:crypto";
import { UsageError } from "../../base/errors.js";
import { readFlag, readOptions } from "../../base/options.js";
import type { Channel } from "../options.js";

export interface ChannelOptions {
  /** False keeps the jobs' refs, which say who is affected, out of this channel. Default true. */
  refs?: boolean;
}

/** `names` are the channel's own options. The first is the one that people pass in place of the object. */
export function readChannelOptions<Name extends string>(options: unknown, kind: string, names: readonly Name[]) {
  if (typeof options === "string" || options instanceof URL) {
    throw new UsageError(`${kind} takes an object. Write ${kind}({ ${names[0]} }).`);
  }
  return readOptions(options, kind, [...names, "refs"]);
}

/** URLs and keys stay in the closure of `send`, so that printing or serialising a config shows none of them. */
export function makeChannel(kind: string, refs: unknown, send: Channel["send"]): Channel {
  const withRefs = readFlag(refs ?? true, `${kind}: refs`);
  return {
    send: async (alert, delivery) => send(withRefs ? alert : { ...alert, data: { ...alert.data, refs: [] } }, delivery),
  };
}

/** The same in all alerts of an incident. Its id alone would also match incidents of another database. */
export function incidentKey(environment: string, { id, rule, subject }: Record<"id" | "rule" | "subject", string>) {
  const hash = createHash("sha256").update(JSON.stringify([environment, id, rule, subject]));
  return `jobwarden-${hash.digest("hex").slice(0, 32)}`;
}
