import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Slugger from "github-slugger";
import MarkdownIt from "markdown-it";

const markdown = new MarkdownIt();

/** The pages at the top, in docs/ and in examples/, and each example's README. */
export function readManual(root) {
  const within = (folder) => readdirSync(join(root, folder)).map((name) => `${folder}${name}`);
  const readmes = within("examples/").map((folder) => `${folder}/README.md`);
  return [...["", "docs/", "examples/"].flatMap(within), ...readmes]
    .filter((path) => path.endsWith(".md") && existsSync(join(root, path)))
    .map((path) => parsePage(path, readFileSync(join(root, path), "utf8")));
}

/** A page's TypeScript blocks, its relative links, and the anchors that GitHub gives its headings. */
export function parsePage(path, text) {
  const page = { path, snippets: [], links: [], anchors: new Set() };
  const slugger = new Slugger();
  const tokens = markdown.parse(text, {});
  let line = 1;
  for (const [index, token] of tokens.entries()) {
    // A table's cell has no position, so it takes that of its row.
    if (token.map) line = token.map[0] + 1;
    if (token.type === "fence") {
      const [language, ...words] = token.info.trim().split(/\s+/);
      if (/^(ts|typescript)$/i.test(language)) {
        page.snippets.push({ line: line + 1, part: words.join(" "), code: token.content });
      }
    }
    if (token.type !== "inline") continue;
    if (tokens[index - 1].type === "heading_open") {
      page.anchors.add(slugger.slug(token.children.map((child) => child.content).join("")));
    }
    for (const child of token.children) {
      if (child.type.endsWith("break")) line++;
      const target = child.attrGet("href") ?? child.attrGet("src");
      if (target !== null && !/^[a-z]+:/i.test(target)) page.links.push({ line, target });
    }
  }
  return page;
}
