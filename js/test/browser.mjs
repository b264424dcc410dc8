// `node browser.mjs PAGE` serves the current folder on loopback, opens PAGE in Chromium, and prints
// the first thing that the page logs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";

const TIMEOUT_MILLISECONDS = 600_000;
const SEND_LOGS = `<script>
  console.log = (...values) => fetch("/", { method: "POST", body: values.join(" ") });
</script>`;

const server = createServer(async (request, response) => {
  if (request.method === "POST") return server.emit("log", await text(request));
  const { pathname } = new URL(request.url, "http://127.0.0.1");
  const content = await readFile(`.${pathname}`, "utf8").catch(() => null);
  if (content === null) return response.writeHead(404).end();
  const isPage = pathname.endsWith(".html");
  response.setHeader("Content-Type", isPage ? "text/html" : "text/javascript");
  response.end(isPage ? SEND_LOGS + content : content);
});
await once(server.listen(0, "127.0.0.1"), "listening");

const profile = await mkdtemp(join(tmpdir(), "chromium-"));
const browser = spawn(
  "chromium",
  [
    ...["--headless", "--disable-gpu", "--no-first-run", `--user-data-dir=${profile}`],
    // The browser can look up no name, so it reaches nothing but this server.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ...["--no-proxy-server", "--disable-background-networking"],
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
    `http://127.0.0.1:${server.address().port}/${process.argv[2]}`,
  ],
  { stdio: "ignore", detached: true },
);
try {
  console.log(...(await once(server, "log", { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) })));
} finally {
  process.kill(-browser.pid, "SIGKILL");
  server.close().closeAllConnections();
  await rm(profile, { recursive: true, maxRetries: 5 });
}
