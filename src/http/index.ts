export type { Authorize } from "./access/gate.js";
export type { Identity } from "./access/rights.js";
export { type Token, tokensFromEnv } from "./access/tokens.js";
export type { ApiRoutes, ErrorAnswer, ErrorCode, Role } from "./api-types.js";
export { toFastifyPlugin, toNodeHandler } from "./frameworks.js";
export { createHandler, type Handler, type HandlerOptions } from "./handler.js";
