import type { ComponentChildren } from "preact";

export interface Column<Row> {
  title: string;
  kind?: "number" | "controls";
  cell(row: Row): ComponentChildren;
}

interface Props<Row> {
  label: string;
  rows: readonly Row[];
  keyOf(row: NoInfer<Row>): string;
  /** The first names the row, and heads its card on a narrow screen. */
  columns: readonly (Column<NoInfer<Row>> | false)[];
}

export function Table<Row>({ label, rows, keyOf, columns }: Props<Row>) {
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {shown.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                <span class={kind === "controls" ? "unseen" : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ title, kind, cell }, index) => {
                const content = <div class="cell">{cell(row)}</div>;
                return index === 0 ? (
                  <th key={title} scope="row">
                    {content}
                  </th>
                ) : (
                  <td key={title} class={kind} data-label={title}>
                    {content}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
