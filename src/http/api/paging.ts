import { z } from "zod";
import type { Page, PageQuery } from "../api-types.js";
import { Refusal } from "../refusal.js";

const DEFAULT_LIMIT = 50;

export const pageFields = {
  cursor: z.string().describe("The `next` of the page before.").optional(),
  limit: z.int().min(1).max(500).describe(`Default ${DEFAULT_LIMIT}.`).optional(),
};

/** A cursor holds the last item's place in the order, never an offset, so rows that come and go shift no page. */
export async function pageOf<Item>(
  list: string,
  { cursor, limit = DEFAULT_LIMIT }: PageQuery,
  placeOf: (item: Item) => string,
  read: (range: { after: string | undefined; limit: number }) => Promise<Item[]>,
): Promise<Page<Item>> {
  const found = await read({ after: cursor === undefined ? undefined : placeIn(list, cursor), limit: limit + 1 });
  const last = found.length > limit ? found[limit - 1] : undefined;
  return { items: found.slice(0, limit), next: last === undefined ? null : cursorOf(list, placeOf(last)) };
}

export const byId = ({ id }: { id: string }): string => id;
export const byName = ({ name }: { name: string }): string => name;

function cursorOf(list: string, place: string): string {
  return Buffer.from(JSON.stringify([list, place])).toString("base64url");
}

function placeIn(list: string, cursor: string): string {
  try {
    const [, place] = JSON.parse(Buffer.from(cursor, "base64url").toString());
    if (typeof place === "string" && cursorOf(list, place) === cursor) return place;
  } catch {
    // What is no JSON gets the same answer as another list's cursor.
  }
  throw new Refusal("bad-request", "This is no cursor of this list. Give a page's `next` as it came, or leave it out.");
}
