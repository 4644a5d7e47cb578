const $ = (selector) => document.querySelector(selector);
const tell = (type, details) => chrome.runtime.sendMessage({ type, ...details });

function row(tab, { shared = [], controlled = [] }) {
  const label = document.createElement("label"), box = document.createElement("input");
  Object.assign(box, { type: "checkbox", checked: new Map(shared).has(tab.id) });
  box.onchange = () => tell(box.checked ? "share" : "unshare", { tab: tab.id, address: tab.url });
  label.append(box, controlled.includes(tab.id) ? " In use: " : " ", tab.title || tab.url);
  return label;
}

async function render() {
  const { gateway } = await chrome.storage.local.get("gateway");
  const session = await chrome.storage.session.get(), { state, code, message } = session.status ?? {};
  const words = {
    connecting: "Connecting…",
    pairing: `Send this to your agent in your private chat: /nodes approve ${code}`,
    connected: "Connected. Agents can use the tabs that you tick, and open new ones.",
    problem: message,
  };
  $("#status").textContent = words[state] ?? "Not connected.";
  $("form").hidden = Boolean(gateway);
  $("#disconnect").hidden = !gateway;
  const tabs = state === "connected" ? await chrome.tabs.query({ url: "*://*/*" }) : [];
  tabs.sort((a, b) => b.lastAccessed - a.lastAccessed);
  $("#tabs").replaceChildren(...tabs.map((tab) => row(tab, session)));
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  tell("connect", { gateway: new URL($("form input").value).origin });
};
$("#disconnect").onclick = () => tell("disconnect");
chrome.storage.onChanged.addListener(render);
render();
