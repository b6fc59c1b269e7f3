/** What a library's placeholders, quoting or array syntax could misread. */
export const awkwardText = `'a' "b" ? ?? \\? $1 :name \\ \\\\ \\u0000 {x,NULL} 😀`;

export const awkwardInput = { snake_case: awkwardText, nul: "a\0b", halfAnEmoji: "\ud83d", separator: "\x1f" };
