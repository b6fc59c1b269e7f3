import { existsSync } from "node:fs";
import { join, posix } from "node:path";

/** The links that lead to no file, or to no heading of their page. */
export function checkLinks(pages, root) {
  const anchors = new Map(pages.map((page) => [page.path, page.anchors]));
  return pages.flatMap(({ path, links }) =>
    links.flatMap(({ line, target }) => {
      const [file, anchor] = target.split("#").map(decodeURIComponent);
      const linked = file ? posix.join(posix.dirname(path), file) : path;
      if (!anchors.has(linked) && !existsSync(join(root, linked))) {
        return { path, line, message: `There is no ${linked}.` };
      }
      if (anchor === undefined || anchors.get(linked)?.has(anchor)) return [];
      return { path, line, message: `${linked} has no heading for #${anchor}.` };
    }),
  );
}
