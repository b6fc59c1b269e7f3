import Sqlite from "better-sqlite3";
import { plainjob } from "../clients/plainjob.js";

export default plainjob({ label: "plainjob, NORMAL", Sqlite });
