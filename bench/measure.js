// One run of one contender, in a process that has run nothing else.
import { once } from "node:events";
import { promisify } from "node:util";
import { load } from "./catalog.js";
import { saveProfile, startProfile } from "./profile.js";

const [order] = await once(process, "message");
process.once("disconnect", () => process.exit(1));

const contender = await load("contenders", order.contender);
const scenario = await load("scenarios", order.scenario);
const database = await (await load("stores", contender.store)).connect(order.url);
const queue = scenario.ownQueue ? undefined : await contender.open(database);
await startProfile();
const measured = await scenario.measure({ contender, queue, database, ...order.settings });
await saveProfile();
await queue?.close();
await database.close();
await promisify(process.send).call(process, measured);
process.exit(0);
