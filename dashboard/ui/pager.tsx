import { link, route } from "../state/route.js";

interface Props {
  /** The cursor of the next page. */
  next: string | null;
  /** The filter that holds the cursor. */
  filter?: string;
}

export function Pager({ next, filter = "cursor" }: Props) {
  const { section, filters } = route.get();
  if (next === null && filters[filter] === undefined) return null;
  const to = (cursor?: string) => link(section, { ...filters, [filter]: cursor });
  const toTop = () => scrollTo(0, 0);
  return (
    <div class="row">
      {filters[filter] !== undefined && (
        <a class="button" href={to()} onClick={toTop}>
          First page
        </a>
      )}
      {next !== null && (
        <a class="button" href={to(next)} onClick={toTop}>
          Next page
        </a>
      )}
    </div>
  );
}
