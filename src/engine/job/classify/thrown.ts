// Anything can be thrown, including proxies and objects whose getters throw. Every read goes through here.

const maxCausesSearched = 20;
const className = /^[A-Za-z_$][\w$.]{0,79}$/;

/** Used by Sequelize and Slack, Supabase, TypeORM, Neon, the AI SDK, grammY and Supabase's edge functions. */
const wrapperKeys = ["original", "originalError", "driverError", "sourceError", "lastError", "error", "context"];

export function isObject(value: unknown): value is object {
  return (typeof value === "object" && value !== null) || typeof value === "function";
}

/** The value at a path of properties, or undefined if it is missing or cannot be read. */
export function read(value: unknown, ...path: PropertyKey[]): unknown {
  let current = value;
  try {
    for (const key of path) current = isObject(current) ? Reflect.get(current, key) : undefined;
    return current;
  } catch {
    return undefined;
  }
}

/** The string at a path, or "" if there is none. */
export function readText(value: unknown, ...path: PropertyKey[]): string {
  const found = read(value, ...path);
  return typeof found === "string" ? found : "";
}

/** The first `limit` items of the array at a key, or none. */
export function readList(value: unknown, key: PropertyKey, limit: number): unknown[] {
  try {
    const list = read(value, key);
    return Array.isArray(list) ? Array.from({ length: Math.min(list.length, limit) }, (_, i) => list[i]) : [];
  } catch {
    return [];
  }
}

/**
 * The name of a thrown value's class. Several libraries leave `name` at "Error", and pg sets it to "error".
 * It is only for showing: a minifier changes it, so no rule may depend on it.
 */
export function typeOf(value: unknown): string {
  if (!isObject(value)) return value === null ? "null" : typeof value;
  const name = readText(value, "name");
  // Without a message, `name` is more likely a thrown record's own data, such as a customer's name.
  const namesClass = typeof read(value, "message") === "string" && className.test(name);
  if (namesClass && name.toLowerCase() !== "error") return name;
  const constructorName = readText(value, "constructor", "name");
  return className.test(constructorName) ? constructorName : "Object";
}

/** The error that this one wraps, wherever its library keeps it. */
export function causeOf(error: unknown): unknown {
  const stripeDetail = readText(error, "type") === "StripeConnectionError" ? read(error, "detail") : undefined;
  return (
    read(error, "cause") ??
    stripeDetail ??
    read(error, "meta", "driverAdapterError") ??
    // These keys also hold bodies and settings, which have no stack.
    wrapperKeys.map((key) => read(error, key)).find((inner) => readText(inner, "stack") !== "")
  );
}

/** The errors that an AggregateError gathers. */
export function membersOf(error: unknown, limit: number): unknown[] {
  // Validation libraries and axios also have an `errors` list, which is no list of causes.
  return readText(error, "name") === "AggregateError" ? readList(error, "errors", limit) : [];
}

/** Everything that an error wraps, outermost first and each only once. */
export function causesOf(error: unknown, limit = maxCausesSearched): unknown[] {
  const found = new Set([error]);
  for (const outer of found) {
    for (const inner of [causeOf(outer), ...membersOf(outer, limit)]) {
      if (inner !== undefined && inner !== null && found.size <= limit) found.add(inner);
    }
  }
  return [...found].slice(1);
}
