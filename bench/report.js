import { availableParallelism, cpus, machine, totalmem, type } from "node:os";

const number = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export function describeSetUp({ rounds, jobs, contenders, stores }) {
  const versions = new Set([...stores.values(), ...contenders].map(({ version }) => version));
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return [
    `Hardware: ${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}, ${type()} ${machine()}`,
    `Versions: Node ${process.versions.node}, ${[...versions].join(", ")}`,
    `Rounds: ${rounds}; jobs in a run: ${jobs.toLocaleString("en-US")}`,
  ].join("\n");
}

/** Prints a Markdown table, ready for the docs. */
export function printScenario(scenario, results) {
  const extras = Object.entries(scenario.extras ?? {});
  const medianOf = (row, key = "figure") => median(row.runs.map((run) => run[key]));
  const lines = results.flatMap(({ settings, rows }) =>
    rows.map((row) => {
      const figures = row.runs.map((run) => run.figure);
      const baseline = baselineOf(row, settings, rows);
      return [
        settings.label,
        row.contender.label,
        number.format(medianOf(row)),
        `${number.format(Math.min(...figures))} to ${number.format(Math.max(...figures))}`,
        baseline ? `${(medianOf(row) / medianOf(baseline)).toFixed(2)}×` : "",
        ...extras.map(([key]) => (row.runs[0][key] === undefined ? "" : number.format(medianOf(row, key)))),
      ];
    }),
  );

  /** A case with `against` is compared with the same contender in that case, and any other with the baseline contender. */
  function baselineOf({ contender }, { against }, rows) {
    if (!against) return rows.find((row) => row.contender.name === scenario.baseline);
    return results.find(({ settings }) => settings.label === against).rows.find((row) => row.contender === contender);
  }

  const header = [
    scenario.name,
    "contender",
    `median, ${scenario.unit}`,
    "spread",
    "ratio",
    ...extras.map(([, title]) => title),
  ];
  const widths = header.map((title, column) => Math.max(title.length, ...lines.map((line) => line[column].length)));
  console.log();
  for (const line of [header, widths.map((width) => "-".repeat(width)), ...lines]) {
    console.log(`| ${line.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`);
  }
}

export function median(figures) {
  const sorted = figures.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}
