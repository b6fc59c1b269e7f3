const ENDING_WORD = /\b(?:commit|end|abort|rollback|prepare)\b/i;
const ENDING =
  /(?:^|;)\s*(?:commit|end|abort|prepare\s+transaction|rollback(?!\s+(?:(?:work|transaction)\s+)?to\b))\b/i;

/** The body of a function in standard SQL has statements of its own, and an END after them. */
const ATOMIC_BODY = /\bbegin\s+atomic\b(?:[\s\S]*?;)??\s*end\b/gi;

/** What PostgreSQL's lexer reads as one piece. Of a block comment and a dollar-quoted string it is only the start. */
const TOKEN = new RegExp(
  [
    /--[^\n\r]*|\/\*/,
    /[eE]'[^'\\]*(?:(?:\\[\s\S]|'')[^'\\]*)*'?/,
    /'[^']*'?|"[^"]*"?/,
    /\$(?:[A-Za-z_\x80-\uffff][\w\x80-\uffff]*)?\$/,
    /(?<word>[A-Za-z_\x80-\uffff][\w$\x80-\uffff]*)/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** Whether one of these statements ends an open transaction. A procedure or a DO block cannot: the server refuses that. */
export function endsTransaction(text: string): boolean {
  return ENDING_WORD.test(text) && ENDING.test(withoutQuoted(text).replace(ATOMIC_BODY, "?"));
}

/** With a space for each comment, and a question mark for each string and quoted name. */
function withoutQuoted(text: string): string {
  let [bare, from] = ["", 0];
  for (let found = TOKEN.exec(text); found; found = TOKEN.exec(text)) {
    if (found.groups?.word) continue;
    const [token] = found;
    bare += text.slice(from, found.index) + (token === "/*" || token.startsWith("--") ? " " : "?");
    from = endOf(token, text, TOKEN.lastIndex);
    TOKEN.lastIndex = from;
  }
  return bare + text.slice(from);
}

function endOf(token: string, text: string, after: number): number {
  if (token.startsWith("$")) {
    const closing = text.indexOf(token, after);
    return closing === -1 ? text.length : closing + token.length;
  }
  if (token !== "/*") return after;
  // Block comments nest.
  let depth = 1;
  for (const { 0: mark, index } of text.slice(after).matchAll(/\/\*|\*\//g)) {
    depth += mark === "/*" ? 1 : -1;
    if (depth === 0) return after + index + mark.length;
  }
  return text.length;
}
