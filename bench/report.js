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
  const lines = results.flatMap(({ settings, rows }) => {
    const baseline = rows.find(({ contender }) => contender.name === scenario.baseline);
    return rows.map(({ contender, figures }) => [
      settings.label,
      contender.label,
      number.format(median(figures)),
      `${number.format(Math.min(...figures))} to ${number.format(Math.max(...figures))}`,
      baseline ? `${(median(figures) / median(baseline.figures)).toFixed(2)}×` : "",
    ]);
  });
  const header = [scenario.name, "contender", `median, ${scenario.unit}`, "spread", "ratio"];
  const widths = header.map((title, column) => Math.max(title.length, ...lines.map((line) => line[column].length)));
  console.log();
  for (const line of [header, widths.map((width) => "-".repeat(width)), ...lines]) {
    console.log(`| ${line.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`);
  }
}

function median(figures) {
  const sorted = figures.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}
