import { resolve } from "node:path";

/**
 * A `require` for packages on disk, which a bundler neither follows nor rewrites. `node:module` is not imported, because
 * the usual banner of an ES module bundle declares `createRequire` too, and a second declaration is a syntax error.
 */
function requireFrom(file: string): NodeJS.Require {
  return process.getBuiltinModule("node:module").createRequire(file);
}

/** The `require` that finds the named package. Undefined if it is not installed. */
export function findInstalled(name: string): NodeJS.Require | undefined {
  // A CommonJS bundle has no URL, and webpack writes in that of the machine that built it.
  const places = [import.meta.url, process.argv[1] && resolve(process.argv[1])];
  return places.flatMap((place) => (place ? [requireFrom(place)] : [])).find((require) => resolves(require, name));
}

function resolves(require: NodeJS.Require, name: string): boolean {
  try {
    require.resolve(name);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "MODULE_NOT_FOUND") return false;
    throw error;
  }
}
