import { chromium } from "playwright-core";
import { provide } from "./programs.ts";

export const chromiumPath = provide({ program: "chromium", debian: ["chromium"] });

/** With these it asks nothing of the network by itself. */
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export function startBrowser() {
  return chromium.launch({ executablePath: chromiumPath, headless: true, args: QUIET });
}
