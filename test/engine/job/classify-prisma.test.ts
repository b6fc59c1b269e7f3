import { setTimeout as sleep } from "node:timers/promises";
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClientInitializationError, PrismaClientKnownRequestError } from "@prisma/client/runtime/client";
import { expect, onTestFinished, test } from "vitest";
import { PrismaClient } from "../../adapters/prisma-client.js";
import { describePostgres, throughPgBouncer } from "../../support/databases.js";
import { closedPort, failureFor, summary, summaryOf } from "./real-failures.js";

interface Client {
  seat: Record<"create" | "findMany" | "findUniqueOrThrow" | "deleteMany", (args?: object) => Promise<unknown>>;
  $queryRawUnsafe(text: string): Promise<unknown>;
  $transaction(run: (tx: Client) => Promise<unknown>, options?: object): Promise<unknown>;
  $disconnect(): Promise<void>;
}

function connect(connectionString: string): Client {
  const client = new PrismaClient({ adapter: new PrismaPg({ connectionString }) }) as unknown as Client;
  onTestFinished(() => client.$disconnect());
  return client;
}

describePostgres("Prisma through its pg adapter", (store) => {
  async function withSeat() {
    const database = await store.create();
    await database.query('CREATE TABLE "Seat" (id int PRIMARY KEY); INSERT INTO "Seat" VALUES (1)');
    return { database, prisma: connect(database.url) };
  }

  test.for<[string, string, (prisma: Client) => Promise<unknown>]>([
    ["a duplicate", "permanent conflict (P2002)", (prisma) => prisma.seat.create({ data: { id: 1 } })],
    ["a missing row", "permanent not-found (P2025)", (prisma) => prisma.seat.findUniqueOrThrow({ where: { id: 9 } })],
    ["a wrong argument", "permanent validation (PrismaClientValidationError)", (prisma) => prisma.seat.create({})],
    ["a bad raw query", "permanent not-found (SQLSTATE 42P01)", (prisma) => prisma.$queryRawUnsafe("TABLE nowhere")],
  ])("%s is %s", async ([, expected, call]) => {
    const { prisma } = await withSeat();
    expect(await summaryOf(() => call(prisma))).toBe(expected);
  });

  test("a missing table is permanent", async () => {
    const prisma = connect((await store.create()).url);
    expect(await summaryOf(() => prisma.seat.findMany())).toBe("permanent not-found (P2021)");
  });

  test("a locked row, for which Prisma has no code of its own, is transient", async () => {
    const { database, prisma } = await withSeat();
    await database.query('BEGIN; SELECT * FROM "Seat" FOR UPDATE');
    const remove = async (tx: Client) => {
      await tx.$queryRawUnsafe("SET LOCAL lock_timeout = 20");
      await tx.seat.deleteMany();
    };
    expect(await summaryOf(() => prisma.$transaction(remove))).toBe("transient conflict (SQLSTATE 55P03)");
  });

  test("a write conflict is transient", async () => {
    const { database, prisma } = await withSeat();
    const remove = async (tx: Client) => {
      await tx.seat.findMany();
      await database.query('UPDATE "Seat" SET id = 2');
      await tx.seat.deleteMany();
    };
    expect(await summaryOf(() => prisma.$transaction(remove, { isolationLevel: "Serializable" }))).toBe(
      "transient conflict (P2034)",
    );
  });

  test("a transaction that runs out of time is transient", async () => {
    const { prisma } = await withSeat();
    const dawdle = (tx: Client) => sleep(200).then(() => tx.seat.findMany());
    expect(await summaryOf(() => prisma.$transaction(dawdle, { timeout: 20 }))).toBe(
      "transient timeout (P2028), overload",
    );
  });

  test("a bad login is permanent", async () => {
    const url = Object.assign(new URL((await store.create()).url), { username: "nobody_here", password: "dummy" });
    expect(await summaryOf(() => connect(url.href).seat.findMany())).toMatch(
      throughPgBouncer ? "permanent auth (SQLSTATE 08P01)" : /^permanent auth \(P10(00|10)\)$/,
    );
  });
});

test("a database that Prisma cannot reach is transient", async () => {
  const prisma = connect(`postgres://dummy@127.0.0.1:${await closedPort()}/dummy`);
  expect(await summaryOf(() => prisma.seat.findMany())).toBe("transient network (P1001)");
  expect(await summaryOf(() => prisma.$queryRawUnsafe("SELECT 1"))).toBe("transient network (DatabaseNotReachable)");
});

test("the errors of Prisma versions without driver adapters are known too", () => {
  const known = (code: string, meta = {}) =>
    new PrismaClientKnownRequestError("No", { code, meta, clientVersion: "5" });
  const errors = [
    known("P2024"),
    known("P2010", { code: "40P01" }),
    new PrismaClientInitializationError("No", "5", "P1001"),
  ];
  expect(errors.map((error) => summary(failureFor(error)))).toEqual([
    "transient timeout (P2024), overload",
    "transient conflict (SQLSTATE 40P01)",
    "transient network (P1001)",
  ]);
});
