const COMMENT_OR_STRING = /\/\/.*|\/\*[\s\S]*?\*\/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\[\s\S])*`/g;
/** The braces of an import, a re-export or a destructuring. */
const BINDINGS = /\{[^{}]*\}(?=\s*(?:from\b|=[^=>]))/g;
/** The word as a key, the start of a call, or any other bracket. */
const TOKEN = /(?<=[{,] ?)schema(?=\s*[:,}])|\bdefineConfig\(|(?:\w|(?<!=)>)\(|[()[\]{}]/g;

/**
 * Whether a config's text may set the option `schema`, judged without running it. The word counts as an object's key,
 * unless that is inside a call other than `defineConfig`, as with Zod, Drizzle and `ctx.waitFor`. In doubt it counts.
 */
export function namesSchema(text: string): boolean {
  const code = text
    .replace(COMMENT_OR_STRING, (found) => (/^["']schema["']$/.test(found) ? "schema" : " "))
    .replace(BINDINGS, " ")
    .replace(/\s+/g, " ");
  const open: string[] = [];
  let [seen, balanced] = [false, true];
  for (const [token] of code.matchAll(TOKEN)) {
    if (token === "schema") {
      if (open.at(-1) === "{" && !open.slice(open.lastIndexOf("defineConfig(") + 1).some(isCall)) return true;
      seen = true;
    } else if (/[([{]$/.test(token)) open.push(token);
    else if (open.pop() === undefined) balanced = false;
  }
  // A regular expression can hold a lone bracket or quote.
  return seen && (!balanced || open.length > 0);
}

function isCall(token: string): boolean {
  return token.length > 1;
}
