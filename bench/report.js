import { availableParallelism, cpus, machine, totalmem, type } from "node:os";

const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export function describeSetUp({ scale, contenders, stores }) {
  const versions = new Set([...stores.values(), ...contenders].map(({ version }) => version));
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return [
    `Hardware: ${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}, ${type()} ${machine()}`,
    `Versions: Node ${process.versions.node}, ${[...versions].join(", ")}`,
    ...(scale === 1 ? [] : [`Sizes and durations are scaled by ${scale}, whatever the labels say.`]),
  ].join("\n");
}

export function printScenario({ scenario, rows, rounds }) {
  const find = (label, name) => rows.find((row) => row.settings.label === label && row.contender.name === name);
  const ratioTo = (row, other) => formatRatio(medianOf(row) / medianOf(other));
  const columns = [
    [scenario.name, (row) => row.settings.label],
    ["contender", (row) => row.contender.label],
    [`median, ${scenario.unit}`, (row) => (row.failure ? `failed: ${row.failure}` : format(medianOf(row)))],
    ["spread", spreadOf],
    ["ratio to baseline", (row) => ratioTo(row, find(row.settings.label, scenario.baseline))],
    ["ratio to plain case", (row) => ratioTo(row, find(row.settings.against, row.contender.name))],
    ...Object.entries(scenario.extras ?? {}).map(([key, title]) => [title, (row) => format(medianOf(row, key))]),
  ].filter(([, cellOf]) => rows.some(cellOf));
  printTable(
    `${scenario.name}, ${rounds} ${rounds === 1 ? "round" : "rounds"}`,
    columns.map(([title]) => title),
    rows.map((row) => columns.map(([, cellOf]) => cellOf(row))),
  );
}

/** Prints Markdown, ready for the docs. */
export function printTable(heading, header, lines) {
  const widths = header.map((title, column) => Math.max(title.length, ...lines.map((line) => line[column].length)));
  console.log(`\n### ${heading}\n`);
  for (const line of [header, widths.map((width) => "-".repeat(width)), ...lines]) {
    console.log(`| ${line.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`);
  }
}

/** Undefined for a row that is missing, has failed, or does not have this figure. */
export function medianOf(row, key = "figure") {
  if (!row || row.failure || row.runs[0][key] === undefined) return undefined;
  const sorted = row.runs.map((run) => run[key]).sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export function format(figure) {
  return figure === undefined ? "" : threeDigits.format(figure);
}

export function formatRatio(ratio) {
  if (Number.isNaN(ratio)) return "";
  return `${ratio < 0.01 ? ratio.toPrecision(1) : ratio.toFixed(2)}×`;
}

function spreadOf({ runs, failure }) {
  if (failure || runs.length === 1) return "";
  const figures = runs.map((run) => run.figure);
  return `${format(Math.min(...figures))} to ${format(Math.max(...figures))}`;
}
