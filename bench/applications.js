// Two real applications, each started empty, with one task to do and a check of its own data afterwards.

import assert from "node:assert";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as pause } from "node:timers/promises";

import { freePort } from "./measuring.js";
import { beside } from "./servers.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Agent } from "./agents.js" */

/**
 * @typedef {object} Application
 * @property {(folder: string, port: number) => Promise<ChildProcess>} start
 * @property {(agent: Agent, origin: string) => Promise<void>} task
 * @property {(folder: string, origin: string) => Promise<void>} check
 */

const USER = "ada";
const PASSWORD = "only-for-the-benchmark";
/** Gitea refuses to run as root. */
const UNPRIVILEGED = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : {};

/** @param {string} folder */
const inFolder = (folder) => ({
  ...UNPRIVILEGED,
  cwd: folder,
  env: {
    PATH: process.env.PATH,
    HOME: folder,
    PYTHONPATH: folder,
    DJANGO_SETTINGS_MODULE: "shop",
    DJANGO_SUPERUSER_PASSWORD: PASSWORD,
  },
});

/** @type {(folder: string, ...words: string[]) => string} */
const djangoAdmin = (folder, ...words) => String(execFileSync("django-admin", words, inFolder(folder)));

/** @type {Application} */
const django = {
  async start(folder, port) {
    copyFileSync(beside("../crates/testkit/django/shop.py"), `${folder}/shop.py`);
    djangoAdmin(folder, "migrate");
    djangoAdmin(folder, "createsuperuser", "--noinput", "--username", USER, "--email", "ada@example.test");
    djangoAdmin(folder, "shell", "--command", "[User.objects.create_user(name) for name in ['zoe', 'pat']]");
    const words = ["runserver", "--noreload", `127.0.0.1:${port}`];
    return spawn("django-admin", words, { ...inFolder(folder), stdio: "ignore" });
  },

  async task(agent, origin) {
    await agent.open(`${origin}/admin/`, { snapshot: true });
    await agent.fill({ 'textbox "Username': USER, 'textbox "Password': PASSWORD });
    await agent.click('button "Log in"', { find: "Users" });
    await agent.click('link "Users"', { find: "zoe" });
    await agent.click('link "zoe"', { snapshot: true });
    await agent.fill({ 'textbox "First name': "Zoë", 'checkbox "Staff status': true });
    await agent.click('button "Save"', { find: "successfully" });
    assert(agent.lastReading.includes("was changed successfully"), agent.lastReading);
  },

  async check(folder) {
    const query = "print(User.objects.values_list('first_name', 'is_staff').get(username='zoe'))";
    assert(djangoAdmin(folder, "shell", "--command", query).includes("('Zoë', True)"));
  },
};

/** @type {(origin: string, path: string, body?: object) => Promise<any>} */
async function giteaApi(origin, path, body) {
  const headers = { authorization: `Basic ${btoa(`${USER}:${PASSWORD}`)}`, "content-type": "application/json" };
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const response = await fetch(`${origin}/api/v1/${path}`, request);
  assert(response.ok, `${path}: ${response.status}`);
  return response.json();
}

/** @type {Application} */
const gitea = {
  async start(folder, port) {
    // Gitea takes this for its proxy, so that none of its requests leaves the machine.
    const sink = createServer((connection) => connection.destroy()).listen(await freePort(), "127.0.0.1");
    await once(sink.unref(), "listening");
    const sinkPort = /** @type {import("node:net").AddressInfo} */ (sink.address()).port;
    const origin = `http://127.0.0.1:${port}`;
    writeFileSync(
      `${folder}/app.ini`,
      `[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = ${port}\nROOT_URL = ${origin}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false
[proxy]\nPROXY_ENABLED = true\nPROXY_URL = http://127.0.0.1:${sinkPort}\nPROXY_HOSTS = **\n`,
    );
    chmodSync(`${folder}/app.ini`, 0o666);
    const place = ["--work-path", folder, "--config", `${folder}/app.ini`];
    const user = `--username ${USER} --password ${PASSWORD} --email ada@example.test --must-change-password=false`;
    for (const command of ["migrate", `admin user create ${user}`]) {
      execFileSync("gitea", [...place, ...command.split(" ")], inFolder(folder));
    }
    const server = spawn("gitea", [...place, "web"], { ...inFolder(folder), stdio: "ignore" });
    await untilListening(origin);
    await giteaApi(origin, "user/repos", { name: "shop", private: true, auto_init: true });
    await giteaApi(origin, "repos/ada/shop/labels", { name: "urgent", color: "#ee0701" });
    return server;
  },

  async task(agent, origin) {
    await agent.open(`${origin}/user/login`, { snapshot: true });
    await agent.fill({ 'textbox "Username': USER, 'textbox "Password': PASSWORD });
    await agent.click('button "Sign In"', { find: "ada/shop" });
    await agent.click('link "ada/shop"', { find: "Issues" });
    await agent.click("/ada/shop/issues", { find: "New Issue" });
    await agent.click('link "New Issue"', { snapshot: true });
    await agent.fill({ 'textbox "Title': "The kettle leaks", 'textbox "Leave a comment': "It drips when it is full." });
    await agent.click("Labels", { find: "urgent" });
    await agent.click("urgent");
    await agent.click('button "Create Issue"', { find: "kettle" });
    assert(agent.lastReading.includes("The kettle leaks"), agent.lastReading);
  },

  async check(_, origin) {
    const { title, body, labels } = await giteaApi(origin, "repos/ada/shop/issues/1");
    assert.deepEqual([title, body, labels[0]?.name], ["The kettle leaks", "It drips when it is full.", "urgent"]);
  },
};

export const APPLICATIONS = { "Django's admin": django, Gitea: gitea };

/** @param {string} origin */
async function untilListening(origin) {
  while (!(await fetch(origin).catch(() => false))) await pause(100);
}

/**
 * Starts an application, and checks its data after `work`.
 * @param {Application} application
 * @param {(origin: string) => Promise<void>} work
 */
export async function running(application, work) {
  const folder = mkdtempSync(`${tmpdir()}/bench-`);
  chmodSync(folder, 0o777);
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const server = await application.start(folder, port);
  try {
    await untilListening(origin);
    await work(origin);
    await application.check(folder, origin);
  } finally {
    server.kill("SIGKILL");
    await once(server, "exit");
    rmSync(folder, { recursive: true, maxRetries: 10 });
  }
}
