import { isDeepStrictEqual } from "node:util";

/** The fields in which all agree. One job's tenant must not stand for another's. */
export function sharedMeta<Fields extends object>([first, ...others]: readonly Fields[]): Partial<Fields> {
  const isShared = ([name, value]: [string, unknown]) =>
    others.every((other) => isDeepStrictEqual(Reflect.get(other, name), value));
  return Object.fromEntries(Object.entries(first ?? {}).filter(isShared)) as Partial<Fields>;
}
