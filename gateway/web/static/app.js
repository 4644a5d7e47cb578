// The frame: navigation, the theme, and which view is open.

import { access } from "./access.js";
import { canvas } from "./canvas.js";
import { chat } from "./chat.js";
import { devices } from "./devices.js";
import { api, h, present } from "./dom.js";
import { files } from "./files.js";
import { jobs } from "./jobs.js";
import { node } from "./node.js";
import { overview } from "./overview.js";
import { session, sessions } from "./sessions.js";
import { spending } from "./spending.js";
import { tools } from "./tools.js";

const VIEWS = {
  overview: ["Overview", overview],
  sessions: ["Sessions", sessions],
  jobs: ["Jobs", jobs],
  spending: ["Spending", spending],
  access: ["Access", access],
  devices: ["Devices", devices],
  tools: ["Tools and skills", tools],
  files: ["Persona and memory", files],
};
const THEMES = ["auto", "light", "dark"];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const byId = (id) => document.getElementById(id);

function showTheme() {
  const chosen = localStorage.theme ?? "auto";
  const theme = chosen === "auto" ? (prefersDark.matches ? "dark" : "light") : chosen;
  byId("theme").textContent = `Theme: ${chosen}`;
  if (theme === document.documentElement.dataset.theme) return;
  document.documentElement.dataset.theme = theme;
  canvas.theme(theme);
  for (const frame of document.querySelectorAll("main iframe")) frame.src = frame.getAttribute("src").replace(/=\w+$/, `=${theme}`);
}

function showMenu(isOpen) {
  document.body.classList.toggle("menu-open", isOpen);
  byId("menu").ariaExpanded = String(isOpen);
  if (isOpen) byId("nav").querySelector("[aria-current], a").focus();
}

showTheme();
prefersDark.onchange = showTheme;
const chats = await api("/api/chats");
const agents = chats.filter(({ id }) => id.startsWith("agent.")).map((each) => ({ ...each, id: each.id.slice(6) }));
let leaving = new AbortController();

/** A view gets this, and shows itself through `show`, which does nothing once it has been left. */
function stage(parts, draw) {
  const { signal } = leaving;
  return {
    parts, signal, agents, chats,
    redraw: draw,
    name(title, subtitle = "") {
      if (signal.aborted) return;
      document.title = `${title} · Roost`;
      byId("title").textContent = title;
      byId("subtitle").textContent = subtitle;
    },
    show(...content) {
      if (signal.aborted) return;
      const focused = byId("main").contains(document.activeElement) && document.activeElement;
      byId("main").replaceChildren(...present(content));
      byId("main").querySelectorAll(".tabs [aria-current]").forEach((tab) => (tab.parentNode.scrollLeft = tab.offsetLeft - 100));
      if (focused) (focused.isConnected ? focused : byId("main")).focus();
    },
  };
}

async function open() {
  leaving.abort();
  leaving = new AbortController();
  const [name = "chat", ...parts] = location.hash.split("/").slice(1).map(decodeURIComponent);
  const [title, usual] = Object.hasOwn(VIEWS, name) ? VIEWS[name] : ["Chat", chat];
  const view = name === "sessions" && parts[0] ? session : usual;
  if (view === chat && !chats.some(({ id }) => id === parts[0])) parts[0] = chats[0].id;
  const here = view === chat ? `#/chat/${parts[0]}` : `#/${name}`;
  for (const link of byId("nav").querySelectorAll("a")) link.ariaCurrent = link.hash === here ? "page" : null;
  showMenu(false);

  const draw = () => view(given).catch((error) => given.show(h("p.problem", { role: "alert" }, error.message)));
  const given = stage(parts, draw);
  byId("main").className = view === chat ? "chat" : "console";
  given.name(title);
  given.show();
  await draw();
}

const link = (href, ...content) => h("a", { href, onclick: () => showMenu(false) }, content);
const face = (emoji) => h("span.face", { "aria-hidden": "true" }, `${emoji}\ufe0f`);
byId("chats").append(...chats.map((each) => link(`#/chat/${each.id}`, face(each.emoji), each.name)));
byId("views").append(...Object.entries(VIEWS).map(([name, [title]]) => link(`#/${name}`, title)));
byId("skip").onclick = () => byId("main").focus();
byId("menu").onclick = () => showMenu(!document.body.classList.contains("menu-open"));
byId("main").addEventListener("pointerdown", () => showMenu(false));
byId("nav").addEventListener("keydown", ({ key }) => key === "Escape" && (showMenu(false), byId("menu").focus()));
byId("theme").onclick = () => {
  localStorage.theme = THEMES[(THEMES.indexOf(localStorage.theme ?? "auto") + 1) % THEMES.length];
  showTheme();
};
byId("sign-out").onclick = async () => {
  await api("/api/sign-out", "POST");
  localStorage.clear();
  location.assign("/signin");
};
addEventListener("hashchange", () => (byId("title").focus(), open()));
open();
node.start();
