import { type Printer, type Span, type Terminal, textOf, toneOf } from "./terminal.js";
import { formatNumber, localTime, localZone, shorten, widthOf } from "./text.js";

export interface Column<Row> {
  title: string;
  /** Null or undefined for an empty cell. */
  cell(row: Row): Span | null | undefined;
  align?: "right";
  /** Free text, which is shortened so that a row fits the terminal. Ids and names never are: people copy them. */
  shrinks?: boolean;
}

const GAP = "  ";
const NARROWEST = 12;
/** Also in a pipe, where one long cell would pad every row. The last column pads nothing. */
const WIDEST = 60;

export function numberColumn<Row>(title: string, of: (row: Row) => number | null): Column<Row> {
  const cell = (row: Row) => {
    const number = of(row);
    return number === null ? null : formatNumber(number);
  };
  return { title, cell, align: "right" };
}

/** Its title names the zone, which is looked up late because a .env file may set TZ. */
export function timeColumn<Row>(title: string, of: (row: Row) => string): Column<Row> {
  return {
    get title() {
      return `${title} (${localZone()})`;
    },
    cell: (row) => localTime(of(row)),
  };
}

/** Prints a table, or the sentence `ifNone` when there are no rows. */
export function tablePrinter<Row>(ifNone: string, columns: readonly Column<Row>[]): Printer<readonly Row[]> {
  return (terminal, rows) => (rows.length > 0 ? printTable(terminal, rows, columns) : terminal.line(ifNone));
}

/** Prints aligned rows under their titles. A column that is empty in every row is left out. */
export function printTable<Row>(terminal: Terminal, rows: readonly Row[], all: readonly Column<NoInfer<Row>>[]): void {
  const columns = all
    .map((column) => ({ ...column, cells: rows.map((row) => column.cell(row) ?? ""), width: 0 }))
    .filter(({ cells }) => cells.some((cell) => textOf(cell) !== ""));
  for (const column of columns) {
    column.width = column.cells.reduce((most, cell) => Math.max(most, widthOf(textOf(cell))), column.title.length);
    if (column.shrinks) column.width = Math.min(column.width, column === columns.at(-1) ? terminal.columns : WIDEST);
  }
  shrinkToFit(columns, terminal.columns);

  const printRow = (cellOf: (column: (typeof columns)[number]) => Span): void => {
    const spans = columns.flatMap((column, index): Span[] => {
      const cell = cellOf(column);
      const shown = { text: shorten(textOf(cell), column.width), tone: toneOf(cell) };
      const isPadded = column.align || index < columns.length - 1;
      const padding = " ".repeat(isPadded ? column.width - widthOf(shown.text) : 0);
      return column.align === "right" ? [padding, shown, GAP] : [shown, padding, GAP];
    });
    terminal.line(...spans.slice(0, spans.findLastIndex((span) => textOf(span).trim() !== "") + 1));
  };
  printRow(({ title }) => ({ text: title.toUpperCase(), tone: "dim" }));
  for (const index of rows.keys()) printRow(({ cells }) => cells[index] ?? "");
}

/** A table after an empty line, or with no rows nothing. */
export function printSection<Row>(
  terminal: Terminal,
  rows: readonly Row[],
  columns: readonly Column<NoInfer<Row>>[],
): void {
  if (rows.length === 0) return;
  terminal.line();
  printTable(terminal, rows, columns);
}

function shrinkToFit(columns: { width: number; shrinks?: boolean }[], available: number): void {
  let excess = columns.reduce((total, { width }) => total + width + GAP.length, -GAP.length) - available;
  for (; excess > 0; excess--) {
    const [widest] = columns
      .filter(({ shrinks, width }) => shrinks && width > NARROWEST)
      .sort((a, b) => b.width - a.width);
    if (!widest) return;
    widest.width--;
  }
}

/** Prints labelled values, one under the other. An empty value is left out. */
export function printFields(terminal: Terminal, fields: Record<string, Span | null | undefined>, indent = "  "): void {
  const shown = Object.entries(fields).flatMap(([label, value]) => (value && textOf(value) ? [{ label, value }] : []));
  const width = Math.max(...shown.map(({ label }) => label.length));
  for (const { label, value } of shown) {
    const lead = { text: indent + label.padEnd(width) + GAP, tone: "dim" } as const;
    terminal.paragraph(textOf(value), lead, toneOf(value));
  }
}
