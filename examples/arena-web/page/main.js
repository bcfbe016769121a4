// @ts-check
import init, { Page } from "./arena.js";

/** @typedef {{ address: string, fingerprint?: string }} Server */

const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));

try {
  await init({ module_or_path: "arena_bg.wasm" });
  /** @type {Server} */
  const server = await (await fetch("server.json")).json();
  // A fragment is not sent to the web server, so a token there stays out of its logs.
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const page = await Page.start(canvas, server.address, server.fingerprint, token);
  status.remove();
  canvas.focus();
  setInterval(() => (canvas.textContent = page.describe()), 200);
  addEventListener("pagehide", () => page.leave());
} catch (error) {
  status.textContent = `The game cannot start: ${error}`;
}
