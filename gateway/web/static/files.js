// An editor that keeps a draft through reloads, and never saves over a change that it has not shown.

import { api, button, h, toast } from "./dom.js";
import { chosenAgent, tabs } from "./lists.js";

const LOOK_EVERY = 3000;

export async function files(stage) {
  const [agent, agentTabs] = chosenAgent("files", stage);
  const names = await api(`/api/agents/${agent.id}/files`);
  const name = stage.parts[1] || (names.includes("SOUL.md") ? "SOUL.md" : names[0]);
  const path = `/api/agents/${agent.id}/files/${encodeURIComponent(name)}`;
  const href = (each) => `#/files/${agent.id}/${encodeURIComponent(each)}`;
  const draftKey = `draft:${path}`;
  let onDisk = await api(path);
  let kept = localStorage[draftKey];
  let base = JSON.parse(kept ?? "null") ?? onDisk; // its version is the one that was edited

  const box = h("textarea.editor", { "aria-label": name, spellcheck: "false", oninput: () => settle(base.version, box.value) });
  const conflict = h(".card.conflict", { role: "alert", hidden: true });
  const state = h("span.muted", { role: "status" });

  function settle(version, text) {
    base = { version: text === onDisk.text ? onDisk.version : version, text };
    if (box.value !== text) box.value = text;
    if (text !== onDisk.text) localStorage[draftKey] = kept = JSON.stringify(base);
    else if (localStorage[draftKey] === kept) localStorage.removeItem(draftKey); // or it is another tab's
    state.textContent = text === onDisk.text ? "Saved" : "Not saved";
    conflict.hidden = base.version === onDisk.version;
  }

  function learn(found) {
    const wasClean = box.value === onDisk.text;
    onDisk = found;
    conflict.replaceChildren(h("p", null, h("b", null, "This file has changed since you began to edit it."), " It now reads:"),
      h("pre.plain", { tabindex: 0 }, found.text),
      h(".actions", null, button("Discard my changes", () => settle(found.version, found.text)), button("Save mine over it", () => save(found.version), ".danger")));
    settle(base.version, wasClean ? found.text : box.value);
  }

  async function save(version) {
    const text = box.value;
    try {
      onDisk = await api(path, "PUT", { text, version });
      settle(onDisk.version, box.value === text ? onDisk.text : box.value);
      toast("Saved. A conversation that is under way sees it after /new.");
    } catch (error) {
      if (error.status !== 409) throw error;
      learn(await api(path));
    }
  }

  box.value = base.text;
  learn(onDisk);
  const timer = setInterval(async () => {
    const known = onDisk, found = !document.hidden && (await api(path).catch(() => null));
    if (found && known === onDisk && found.version !== known.version) learn(found);
  }, LOOK_EVERY);
  stage.signal.addEventListener("abort", () => clearInterval(timer));
  stage.show(agentTabs, tabs("Files", names.map((each) => [each, href(each)]), href(name)), conflict, box,
    h(".actions", null, button("Save", () => save(base.version), ".primary"), state));
}
