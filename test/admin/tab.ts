// The console in a browser tab.
import { after } from "node:test";
import { chromiumPath, startBrowser } from "../support/browser.ts";
import { skipWithout } from "../support/programs.ts";

export const withoutChromium = skipWithout("Chromium", chromiumPath);

let browser;
after(async () => (await browser)?.close());

/** Also collects what the browser complains of, which includes breaches of the page's policy. */
export async function open({ adminPort }, settings = {}) {
  browser ??= startBrowser();
  const page = await (await browser).newPage(settings);
  const origin = `http://127.0.0.1:${adminPort}`;
  const complaints: string[] = [];
  page.setDefaultTimeout(60_000);
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("request", (request) => request.url().startsWith(origin) || complaints.push(request.url()));
  const response = await page.goto(origin);
  const sees = (text: string | RegExp, within = page.locator("body")) => within.filter({ hasText: text }).waitFor();
  const click = (name: string, role = "button") => page.getByRole(role, { name }).first().click();
  return { page, response, complaints, sees, click, [Symbol.asyncDispose]: () => page.close() };
}
