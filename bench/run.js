import { fork } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { load, namesIn } from "./catalog.js";
import { describeSetUp, printScenario } from "./report.js";
import { startStores } from "./stores.js";

const runTimeout = 10 * 60_000;
const usage = `Usage: npm run bench -- [--rounds N] [--jobs N] [--scenario NAME]... [--contender NAME]...
Scenarios:  ${namesIn("scenarios").join(", ")}
Contenders: ${namesIn("contenders").join(", ")}`;

const options = readOptions();
const scenarios = await Promise.all(options.scenarios.map((name) => load("scenarios", name)));
const contenders = await Promise.all(options.contenders.map((name) => load("contenders", name)));
// The default reaction to a signal skips the exit handlers that remove the databases.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(130));

const taking = [
  ...new Set(scenarios.flatMap((scenario) => scenario.cases.flatMap((each) => entrants(scenario, each)))),
];
const stores = await startStores(taking.map(({ store }) => store));
try {
  console.log(describeSetUp({ ...options, contenders: taking, stores }));
  for (const scenario of scenarios) {
    const results = await runRounds(scenario);
    printScenario(scenario, results);
    await scenario.finish?.(results);
  }
} finally {
  await Promise.all([...stores.values()].map((store) => store.stop()));
}

function entrants(scenario, settings) {
  const names = settings.contenders ?? scenario.contenders;
  return contenders.filter(({ name }) => names?.includes(name) ?? true);
}

async function runRounds(scenario) {
  const results = scenario.cases.map((settings) => ({
    settings,
    rows: entrants(scenario, settings).map((contender) => ({ contender, runs: [] })),
  }));
  for (let round = 0; round < options.rounds; round++) {
    for (const { settings, rows } of results) {
      // Each round starts with another contender, so that none always follows the same one.
      const first = round % rows.length;
      for (const { contender, runs } of [...rows.slice(first), ...rows.slice(0, first)]) {
        const measured = await measureInChild(scenario, settings, contender);
        const { figure } = runs[runs.push(typeof measured === "number" ? { figure: measured } : measured) - 1];
        const run = `${round + 1}/${options.rounds} ${scenario.name}, ${settings.label}, ${contender.label}`;
        console.error(`${run}: ${figure.toFixed(1)} ${scenario.unit}`);
      }
    }
  }
  return results;
}

async function measureInChild(scenario, settings, contender) {
  const database = await stores.get(contender.store).create();
  try {
    const order = { scenario: scenario.name, contender: contender.name, url: database.url };
    const child = fork(new URL("measure.js", import.meta.url), { timeout: runTimeout, killSignal: "SIGKILL" });
    child.send({ ...order, settings: { jobs: options.jobs, ...settings } });
    let figure;
    child.once("message", (message) => {
      figure = message;
    });
    const [code, signal] = await once(child, "close");
    if (code === 0 && figure !== undefined) return figure;
    throw new Error(`${contender.label} did not finish "${scenario.name}": ${signal ?? `status ${code}`}.`);
  } finally {
    await database.remove();
  }
}

function readOptions() {
  try {
    const { values } = parseArgs({
      options: {
        rounds: { type: "string", default: "5" },
        jobs: { type: "string", default: "50000" },
        scenario: { type: "string", multiple: true },
        contender: { type: "string", multiple: true },
        help: { type: "boolean" },
      },
    });
    if (values.help) {
      console.log(usage);
      process.exit(0);
    }
    return {
      rounds: count("--rounds", values.rounds),
      jobs: count("--jobs", values.jobs),
      scenarios: choice("scenarios", values.scenario),
      contenders: choice("contenders", values.contender),
    };
  } catch (error) {
    console.error(`${error.message}\n${usage}`);
    process.exit(2);
  }
}

function count(flag, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`${flag} takes a whole number above 0, not "${text}".`);
  return Number(text);
}

function choice(folder, names = namesIn(folder)) {
  const unknown = names.find((name) => !namesIn(folder).includes(name));
  if (unknown !== undefined) throw new Error(`"${unknown}" is not among the ${folder}.`);
  return names;
}
