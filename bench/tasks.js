// Does a whole task on two real applications, and counts the calls and characters. docs/performance.md gives the method.

import assert from "node:assert";

import { Agent, GUICHET_TOOLS, PLAYWRIGHT_TOOLS } from "./agents.js";
import { APPLICATIONS, running } from "./applications.js";
import { isChosen, printTable, using } from "./measuring.js";
import { guichet, playwrightAtDefaults } from "./servers.js";

/** @import { Dialect } from "./agents.js" */
/** @import { Application } from "./applications.js" */
/** @import { Contender } from "./servers.js" */

/** @type {(application: Application, contender: Contender, dialect: Dialect) => Promise<Record<string, number>>} */
async function measure(application, contender, dialect) {
  let figures = {};
  await running(application, (origin) =>
    using(contender, new URL(origin).host, async ({ call }) => {
      assert(call);
      const agent = new Agent(call, dialect);
      await application.task(agent, origin);
      figures = { calls: agent.calls, characters: agent.characters };
    }),
  );
  return figures;
}

/** @type {[string, ...number[]][]} */
const rows = [];
for (const [name, application] of Object.entries(APPLICATIONS).filter(([name]) => isChosen(name))) {
  const peers = await measure(application, playwrightAtDefaults, PLAYWRIGHT_TOOLS);
  const own = await measure(application, guichet, GUICHET_TOOLS);
  for (const figure in own) rows.push([`${name}, ${figure}`, peers[figure], own[figure], own[figure] / peers[figure]]);
}
printTable(["Playwright MCP", "Guichet", "Ratio"], rows);
