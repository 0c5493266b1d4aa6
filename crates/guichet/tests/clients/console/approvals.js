import assert from "node:assert/strict";

import { agent, button, eventually, file, has, job, lacks, open, page, row, says, shows, walk } from "./kit.js";

const local = agent();
const card = page.getByRole("article");

await walk(async () => {
  await page.addInitScript(() => {
    window.told = [];
    window.Notification = class extends EventTarget {
      static permission = "granted";
      constructor(title, { body }) {
        super();
        window.told.push(`${title} on ${body}`);
      }
      close() {}
    };
  });
  await local.ok("navigate", { url: job.page });
  await open("Approvals");
  await shows("Nothing is waiting");

  const click = local.ok("click", { selector: "#buy" });
  await shows('button "Buy <b>it</b>"', card);
  await eventually(async () => (await page.title()).startsWith("(1) Approvals"));
  assert.deepEqual(await page.evaluate("told"), [`local wants to call click on ${new URL(job.page).origin}`]);
  const picture = await card.locator("svg").evaluate(async (svg) => {
    const image = Object.assign(new Image(), { src: svg.querySelector("image").href.baseVal });
    await image.decode();
    const { x, y, width, height } = svg.querySelector(".outline").getBBox();
    return { isThere: image.naturalWidth > 0, middle: [x + width / 2, y + height / 2] };
  });
  assert.deepEqual(picture, { isThere: true, middle: [150, 220] });
  await button("Allow once").press("Enter");
  await click;
  await eventually(async () => (await page.title()).startsWith("Approvals"));

  const script = `const a = "\u202e</code><img src=x onerror=alert(1)>"; // ${"long ".repeat(3000)}\nreturn "the end";`;
  const refused = local.error("execute_script", { script });
  await shows('"the end"', card);
  has(await card.locator("pre").innerText(), "</code><img src=x onerror=alert(1)>");
  assert.deepEqual(await card.locator("pre .keyword").allInnerTexts(), ["const", "return"]);
  assert.match(await card.locator("pre mark").innerText(), /202e/i);
  await page.getByLabel("Reason for the agent").fill("Not today");
  await button("Deny").click();
  has(await refused, "Not today");

  for (const [choice, listed, next] of [
    ["Allow for this session", "click on", ["click", { selector: "#other" }]],
    ["Allow all ordinary actions on this site", "All ordinary actions", ["press_key", { key: "Tab" }]],
  ]) {
    const asking = local.ok("click", { selector: "#other" });
    await button(choice).click();
    await asking;
    await local.ok(...next);
    await button("Take back", row(listed)).click();
    await says("Taken back");
  }
  // The suggested answer comes first, and then only the form asks.
  const ordering = local.ok("click", { selector: "#order" });
  await button("Allow this site, and confirm what is sent").and(page.locator(".primary")).click();
  await shows("green tea");
  await button("Send it").click();
  has(await ordering, "Allowed and sent");
  await button("Take back", row("with sends confirmed")).click();
  await row("with sends confirmed").waitFor({ state: "detached" });

  const always = local.ok("click", { selector: "#other" });
  await button("Always on this site").click();
  await always;
  has(file("guichet.toml"), "confirm_sends");
  await local.ok("press_key", { key: "Tab" });
  await button(`Remove the rule for ${new URL(job.page).origin}`).click();
  await says("Removed the rule");
  lacks(file("guichet.toml"), "confirm_sends");

  const again = local.error("click", { selector: "#buy" });
  await button("Deny").click();
  await again;
});
