// The application that the manual's snippets belong to. A snippet's own declaration hides the one here.

type Account = { accountId: string };
type Row = { email: string };

// jobwarden's objects, with their real types
declare const warden: import("jobwarden").Warden;
declare const config: import("jobwarden").Config;
declare const ctx: import("jobwarden").JobContext;
declare const jobs: import("jobwarden").AnyJob[];
declare const charge: import("jobwarden").Job<Account>;
declare const report: import("jobwarden").Job<Account>;
declare const sendCode: import("jobwarden").Job<Account>;
declare const sendMail: import("jobwarden").Job<Account>;
declare const sendReceipt: import("jobwarden").Job<{ orderId: string }>;
declare const sync: import("jobwarden").Job<{ id: string }>;
declare const importRows: import("jobwarden").Job<Row[]>;
declare const importDone: import("jobwarden").Job<{ file: string }>;

// Data
declare const account: { id: string };
declare const accountId: string;
declare const chunks: Row[][];
declare const error: Error;
declare const from: string;
declare const headers: Record<string, string>;
declare const id: string;
declare const input: Account & { amount: number };
declare const inputs: Account[];
declare const invoice: { id: string };
declare const onCallPhone: string;
declare const orders: { id: string }[];
declare const pass: string;
declare const rawBody: string;
declare const rows: Row[];
declare const url: string;
declare const user: string;

// Functions
declare function apologise(input: Account): Promise<void>;
declare function chargeCard(input: Account): Promise<void>;
declare function refund(input: Account): Promise<void>;
declare function reserve(input: Account): Promise<void>;
declare function ship(input: Account): Promise<void>;
declare function crmUrl(input: unknown): string;
declare function fetchRows(account: string): Promise<Row[]>;
declare function mail(file: string, idempotencyKey?: string): Promise<void>;
declare function notify(text: string): Promise<void>;
declare function readAccounts(): AsyncIterable<Account>;
declare function readRows(file: string): AsyncIterable<Row>;
declare function render(rows: Row | Row[], signal?: AbortSignal): Promise<string>;
declare function run(input: Account): Promise<void>;
declare function saveIds(answers: { id: string }[]): Promise<void>;
declare function send(invoice: { id: string }): Promise<void>;
declare function upsert(rows: Row | Row[] | undefined): Promise<void>;
declare function userOfSession(
  cookie: string | null,
): Promise<{ email: string; isStaff: boolean; isAdmin: boolean } | null>;

// Libraries and services
declare const expressApp: import("express").Express;
declare const response: import("express").Response;
declare const fastifyApp: import("fastify").FastifyInstance;
declare const honoApp: import("hono").Hono;
declare const pool: import("pg").Pool;
declare const gateway: {
  send(message: { to: string; body: string; idempotencyKey: string; signal: AbortSignal }): Promise<void>;
};

declare module "@/lib/session" {
  export function staffName(request: Request): Promise<string | null>;
}
