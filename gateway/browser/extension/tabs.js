// Which tabs an agent may use, and what it may do there. The gateway is not trusted with this.

// Nothing here reaches another tab, the cookie jar or the disk.
const METHODS = new Set([
  ...["Page.navigate", "Page.getFrameTree", "Page.createIsolatedWorld", "Page.bringToFront"],
  ...["Page.captureScreenshot", "Page.handleJavaScriptDialog", "Runtime.evaluate"],
  ...["Input.dispatchMouseEvent", "Input.dispatchKeyEvent", "Input.insertText"],
]);
const LET_GO_AFTER = 5 * 60_000; // milliseconds without a command
const OURS_WITHIN = 2_000; // a tab that opens this soon after a command was opened by it
const MAX_DOWNLOADS = 5;
const LOOPBACK = /^(127\.|\[::1\]$|0\.0\.0\.0$|(.+\.)?localhost\.?$)/;

const shared = new Map(); // by tab id, its address when the owner shared it; "" if an agent opened it
const restored = chrome.storage.session
  .get({ shared: [] })
  .then((stored) => stored.shared.forEach(([id, address]) => shared.set(id, address)));
const controlled = new Map(); // by tab id, while the debugger is attached
const downloads = [];

export async function share(tabId, address = "") {
  await restored;
  shared.set(tabId, address);
  await changed(tabId);
}

export async function unshare(tabId) {
  await restored;
  if (shared.delete(tabId)) await letGo(tabId);
}

export async function releaseAll() {
  await restored;
  await Promise.all([...shared.keys()].map(unshare));
}

async function changed(tabId) {
  await chrome.storage.session.set({ shared: [...shared], controlled: [...controlled.keys()] });
  const [text, color] = controlled.has(tabId) ? ["LIVE", "#b3261e"] : ["ON", "#17695f"];
  await Promise.allSettled([
    chrome.action.setBadgeText({ tabId, text: shared.has(tabId) ? text : "" }),
    chrome.action.setBadgeBackgroundColor({ tabId, color }),
  ]); // the tab may be gone
}

// While the debugger is attached, Chrome itself shows a bar with a button that ends it.
function control(tabId) {
  if (!controlled.has(tabId)) {
    const attach = async () => {
      await chrome.debugger.attach({ tabId }, "1.3");
      await chrome.debugger.sendCommand({ tabId }, "Page.enable");
      const focus = "Emulation.setFocusEmulationEnabled"; // or a tab at the back is slowed down
      await chrome.debugger.sendCommand({ tabId }, focus, { enabled: true });
      await changed(tabId);
    };
    const attached = attach().catch(async (error) => {
      await letGo(tabId);
      throw error;
    });
    controlled.set(tabId, { attached, dialog: null, waiting: new Set() });
  }
  const state = controlled.get(tabId);
  clearTimeout(state.timer);
  state.timer = setTimeout(() => letGo(tabId), LET_GO_AFTER);
  state.used = Date.now();
  return state;
}

async function letGo(tabId) {
  const state = controlled.get(tabId);
  controlled.delete(tabId);
  clearTimeout(state?.timer);
  const gone = new Error("The tab has crashed, was closed or is no longer shared.");
  state?.waiting.forEach(({ reject }) => reject(gone));
  await Promise.allSettled([chrome.debugger.detach({ tabId })]);
  await changed(tabId);
}

// Roost's own web app is out of bounds: there an agent could approve its own requests.
async function checkAddress(address) {
  if (address === "about:blank") return;
  const url = new URL(address), roost = new URL((await chrome.storage.local.get()).gateway);
  if (!/^https?:$/.test(url.protocol)) throw new Error("Only http and https pages can be used.");
  const bothHere = LOOPBACK.test(url.hostname) && LOOPBACK.test(roost.hostname);
  if (url.port === roost.port && (bothHere || url.hostname === roost.hostname)) {
    throw new Error("Roost's own pages are out of bounds.");
  }
}

async function sharedId(tab) {
  await restored;
  if (!shared.has(Number(tab))) throw new Error("That tab is not shared.");
  return Number(tab);
}

async function pass(tabId, method, parameters) {
  const run = (...command) =>
    chrome.debugger.sendCommand({ tabId }, ...command).then(
      (result) => ({ result: result ?? {} }),
      ({ message }) => ({ refused: message.match(/"message":"(.*?)"/)?.[1] ?? message }),
    );
  if (method === "Page.navigate") await checkAddress(parameters.url);
  else if (method !== "Page.handleJavaScriptDialog") {
    // Unlike the tab's address, this answer waits for a page that is on its way.
    const answer = await run("Page.getFrameTree"), frame = answer.result?.frameTree.frame;
    if (!frame) return answer;
    await checkAddress(frame.unreachableUrl ?? frame.url);
  }
  return run(method, parameters);
}

async function send({ tab, method, parameters }) {
  const tabId = await sharedId(tab);
  if (!METHODS.has(method)) throw new Error(`${method} is not allowed.`);
  const state = control(tabId);
  await state.attached;
  if (method === "Page.handleJavaScriptDialog") state.dialog = null;
  if (state.dialog) return { dialog: state.dialog };
  let waiter;
  return new Promise((resolve, reject) => {
    state.waiting.add((waiter = { resolve, reject }));
    pass(tabId, method, parameters).then(resolve, reject);
  }).finally(() => state.waiting.delete(waiter));
}

export const commands = {
  "browser.send": send,
  async "browser.tabs"() {
    await restored;
    const tabs = (await chrome.tabs.query({})).filter((tab) => shared.has(tab.id));
    tabs.sort((a, b) => a.active - b.active || a.lastAccessed - b.lastAccessed);
    const told = ({ id, url, title }) => ({ id: String(id), url, title, shared_at: shared.get(id) });
    return { tabs: tabs.map(told) };
  },
  async "browser.open"() {
    const { id } = await chrome.tabs.create({ url: "about:blank", active: false });
    await share(id);
    return { tab: String(id) };
  },
  async "browser.close"({ tab }) {
    await chrome.tabs.remove(await sharedId(tab));
    return {};
  },
  "browser.downloads": () => ({ urls: downloads.splice(0) }),
};

chrome.debugger.onEvent.addListener(({ tabId }, method, details) => {
  const state = controlled.get(tabId);
  if (!state) return;
  if (method === "Page.javascriptDialogOpening") {
    state.dialog = { type: details.type, message: details.message };
    state.waiting.forEach(({ resolve }) => resolve({ dialog: state.dialog }));
  } else if (method === "Page.javascriptDialogClosed") state.dialog = null;
  else if (method === "Inspector.targetCrashed") unshare(tabId);
  else if (method === "Page.downloadWillBegin" && downloads.length < MAX_DOWNLOADS) {
    downloads.push(details.url.slice(0, 500));
  }
});
chrome.debugger.onDetach.addListener(({ tabId }, reason) =>
  reason === "canceled_by_user" ? releaseAll() : letGo(tabId),
);
chrome.webNavigation.onCreatedNavigationTarget.addListener(({ sourceTabId, tabId }) => {
  if (Date.now() - controlled.get(sourceTabId)?.used < OURS_WITHIN) share(tabId);
});
chrome.tabs.onRemoved.addListener(unshare);
chrome.tabs.onUpdated.addListener(async (tabId) => {
  await restored;
  if (shared.has(tabId)) await changed(tabId); // a new page clears the badge
});
