// One run of one contender, in a process that has run nothing else.
import { once } from "node:events";
import { promisify } from "node:util";
import { load } from "./catalog.js";
import { connect } from "./stores.js";

const [order] = await once(process, "message");
process.once("disconnect", () => process.exit(1));

const contender = await load("contenders", order.contender);
const scenario = await load("scenarios", order.scenario);
const database = await connect(contender.store, order.url);
// A scenario about jobwarden's own features makes its own warden.
const queue = scenario.ownWarden ? undefined : await contender.open(database);
const figure = await scenario.measure({ queue, database, ...order.settings });
await queue?.close();
await database.close();
await promisify(process.send).call(process, figure);
process.exit(0);
