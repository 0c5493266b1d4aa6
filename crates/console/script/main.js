// Starts what a page needs. The server makes all markup, and these scripts only send, fetch and place it.

import { listenForActions } from "./actions.js";
import { follow } from "./live.js";
import { showCarried } from "./notices.js";
import { watchScreen } from "./screen.js";
import { keepSecrets, unlock } from "./session.js";

keepSecrets();
if (document.body.matches(".locked")) await unlock();

const onward = document.getElementById("onward");
if (onward instanceof HTMLAnchorElement) location.replace(onward.href);

if (document.body.matches(".app")) {
  listenForActions();
  follow();
  watchScreen();
  showCarried();
}
