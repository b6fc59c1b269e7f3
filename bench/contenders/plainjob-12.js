// Under better-sqlite3 13, plainjob's claim is compiled anew for every job.
import Sqlite from "better-sqlite3-12";
import { plainjob } from "../clients/plainjob.js";

export default plainjob({ label: "plainjob, NORMAL, better-sqlite3 12", Sqlite });
