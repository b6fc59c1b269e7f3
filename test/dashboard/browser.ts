import AxeBuilder from "@axe-core/playwright";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, inject, onTestFinished, vi } from "vitest";
import { chromiumPath } from "../support/programs.js";
import { until } from "../support/wait.js";

export const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true };
export const noBrowser = !chromiumPath;

let browser: Browser | undefined;

/** Each test file calls this, since files share their modules and hooks belong to a file. */
export function launchBrowserForFile() {
  // A browser is the slowest thing on a busy machine.
  vi.setConfig({ testTimeout: 180_000 });
  beforeAll(async () => {
    expect(inject("pageError")).toBeUndefined();
    if (chromiumPath) browser = await chromium.launch({ executablePath: chromiumPath });
  });
  afterAll(() => browser?.close());
}

/** A page in a browser of its own. The test fails on any console error but the `expected`, and on any outside request. */
export async function openPage(origin: string, { expected = /^$/, ...options } = {}) {
  const context = await browser.newContext({ locale: "en-GB", timezoneId: "UTC", ...options });
  context.setDefaultTimeout(30_000);
  const faults: string[] = [];
  await context.route(
    (url) => url.origin !== origin,
    (route) => {
      faults.push(`Outside request: ${route.request().url()}`);
      return route.abort();
    },
  );
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => {
    if (message.type() === "error" && !expected.test(message.text())) faults.push(message.text());
  });
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  return page;
}

export async function logIn(page: Page, token: string) {
  await page.getByLabel("Access token").fill(token);
  await page.keyboard.press("Enter");
  await page.locator(".shell").waitFor();
}

/** Goes to a page of the dashboard, and waits until all of it has loaded. */
export async function show(page: Page, path: string) {
  await page.evaluate(async (hash) => {
    location.hash = hash;
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  }, `#/${path}`);
  await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector("[aria-busy]"));
}

/** Waits for a text, and spares the wait for the next poll by what makes the page load again at once. */
export async function see(page: Page, text: string | RegExp) {
  const found = page.getByText(text).first();
  let hurriedAt = performance.now();
  // It grows, because each such load makes the page drop the answer that it is waiting for.
  let patienceMs = 500;
  await until(
    async () => {
      if (await found.isVisible()) return true;
      if (performance.now() - hurriedAt < patienceMs) return false;
      patienceMs *= 2;
      hurriedAt = performance.now();
      await page.evaluate(() => dispatchEvent(new Event("online")));
    },
    { timeout: 30_000 },
  ).catch(async (cause) => {
    throw new Error(`The page lacks ${text}:\n${await page.locator("body").innerText()}`, { cause });
  });
}

export function press(scope, name: string | RegExp) {
  return scope.getByRole("button", { name, exact: typeof name === "string" }).click();
}

/** Gives the open dialog a reason, and confirms it. */
export async function confirm(page: Page, button: string | RegExp, reason: string) {
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel(/Reason|Note/).fill(reason);
  await press(dialog, button);
}

/** Axe finds nothing serious, and nothing sticks out sideways. */
export async function expectUsable(page: Page) {
  // Loading axe again, and describing each element that passes, would cost more than the checks do.
  const axeSource = (await page.evaluate(() => "axe" in window)) ? ";" : undefined;
  const axe = new AxeBuilder({ page, axeSource }).options({ resultTypes: ["violations"] }).setLegacyMode();
  const { violations } = await axe.analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const found = serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  expect(found, page.url()).toEqual([]);
  await expectNoOverflow(page);
}

export async function expectNoOverflow(page: Page) {
  const excess = await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth);
  expect(excess, page.url()).toBe(0);
}
